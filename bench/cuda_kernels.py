"""Counts the SASS of kernels before and after `optimize`, and times the optimiser.

python bench/cuda_kernels.py [FILE.cu ...]     by default, the kernels in bench/data/kernels
python bench/cuda_kernels.py --built           im2col from the kernel builder, beside its .cu file
python bench/cuda_kernels.py --scaling         files of 500 and 5,000 lines
"""

import argparse
import os
import runpy
import statistics
import time
from pathlib import Path

from egraph_simp import kernels
from egraph_simp.cuda_files import cuda_report
from egraph_simp.lowering.launch import nvrtc, sass

KERNELS = Path(__file__).parent / "data" / "kernels"


def counts(paths: list[Path], arch: str) -> None:
    print("| Kernel | Per access | Ratio | Executed | Instructions | Registers | CPU seconds |")
    print("|---|---|---|---|---|---|---|")
    ratios = []
    for path in paths:
        start = sum(os.times()[:4])
        report = cuda_report(path.read_text("utf-8"), arch=arch, measure=True, filename=str(path))
        seconds = (sum(os.times()[:4]) - start) / len(report.kernels)
        for kernel in report.kernels:
            old, new = kernel.before, kernel.after
            if old is None or new is None:
                print(f"| {kernel.name} | not measured | | | | | |")
                continue
            ratios.append(new.per_access / old.per_access)
            print(
                f"| {kernel.name} | {old.per_access:.1f} → {new.per_access:.1f} | {ratios[-1]:.2f}"
                f" | {old.executed} → {new.executed}"
                f" | {old.instructions} → {new.instructions} | {old.registers} → {new.registers}"
                f" | {seconds:.1f} |"
            )
    print(f"\ngeometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios):.2f}")


def per_access(kernel: kernels.Kernel, arch: str) -> float:
    (listing,) = sass.disassemble([nvrtc.compile_cubin(kernels.to_cuda(kernel), arch)])
    return listing[kernel.name].per_access


def side_by_side(arch: str) -> None:
    built = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "im2col.py"))["im2col"]()
    source = (KERNELS / "im2col.cu").read_text("utf-8")
    (file,) = cuda_report(source, arch=arch, measure=True).kernels
    before, after = per_access(built, arch), per_access(kernels.optimize(built), arch)
    print("| im2col | Per access |\n|---|---|")
    print(f"| `.cu` file | {file.before.per_access:.1f} → {file.after.per_access:.1f} |")
    print(f"| kernel builder | {before:.1f} → {after:.1f} |")
    print(f"\nbuilder over file: {after / file.after.per_access:.2f}")


def many_kernels(lines: int) -> str:
    text = (KERNELS / "nchw_to_nhwc.cu").read_text("utf-8")
    copies = range(lines // text.count("\n"))
    return "".join(text.replace("nhwc", f"nhwc{n}").replace("96", str(3 + n)) for n in copies)


def one_kernel(lines: int) -> str:
    body = "".join(
        f"    const int j{n} = i + {n};\n    out[j{n}] = in[j{n} / w * 2 + j{n} % w];\n"
        for n in range(lines // 2)
    )
    return (
        "__global__ void long_kernel(const float* in, float* out, int w) {\n"
        "    __builtin_assume(w >= 1 && w <= 999);\n"
        f"    const int i = threadIdx.x;\n{body}}}\n"
    )


def scaling() -> None:
    cuda_report(many_kernels(20), measure=False)  # loads the rules
    for make in (many_kernels, one_kernel):
        for lines in (500, 5000):
            start = time.process_time()
            cuda_report(make(lines), measure=False)
            seconds = time.process_time() - start
            print(f"{make.__name__:12} {lines:5} lines: {seconds:.1f} s of CPU", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--scaling", action="store_true")
    parser.add_argument("--built", action="store_true")
    args = parser.parse_args()
    if args.scaling:
        scaling()
    elif args.built:
        side_by_side(args.arch)
    else:
        usual = [path for path in sorted(KERNELS.glob("*.cu")) if not path.stem.startswith("trap")]
        counts(args.files or usual, args.arch)
