"""Times kernels on a GPU before and after `optimize`, beside a copy of as many bytes.

python bench/gpu_timing.py [FILE.cu ...]     by default, the kernels in bench/data/kernels

Each kernel runs the last of its launches in FILE.json, on random data and with the whole grid.
"""

import argparse
import json
import sys
from pathlib import Path

from egraph_simp.cuda_files import cuda_report
from egraph_simp.lowering.launch import gpu

KERNELS = Path(__file__).parent / "data" / "kernels"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path)
    args = parser.parse_args()
    if reason := gpu.missing():
        print(f"nothing was timed: {reason}", file=sys.stderr)
        return 2
    import cupy

    device = cupy.cuda.Device()
    print(cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode())
    print("| Kernel | Before, ms | After, ms | Speed-up | Copy, ms |\n|---|---|---|---|---|")
    usual = [path for path in sorted(KERNELS.glob("*.cu")) if not path.stem.startswith("trap")]
    for path in args.files or usual:
        arch = f"sm_{device.compute_capability}"
        report = cuda_report(path.read_text("utf-8"), arch=arch, filename=path)
        for own in report.time(json.loads(path.with_suffix(".json").read_text("utf-8"))):
            if own.before and own.after:
                times = f"{own.before:.3f} | {own.after:.3f} | {own.before / own.after:.2f}"
                print(f"| {own.instance} | {times} | {own.copy:.3f} |")
            else:
                print(own, file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
