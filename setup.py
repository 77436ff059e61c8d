"""The build backend: setuptools, with the hot modules compiled by mypyc where that is possible.

Only a wheel is compiled, so an editable install needs neither mypy nor a compiler. The modules'
source is always installed too. EGRAPH_SIMP_COMPILE=0 skips compiling, and 1 insists on it.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import setuptools
from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403  (The other hooks are those of setuptools.)
from setuptools.command.build_ext import build_ext

# CI compares the compiled results with the interpreted ones for this series alone.
MYPY = "mypy==2.5.*"
SWITCH = "EGRAPH_SIMP_COMPILE"

HOT = "terms/*", "normal/*", "forms/*", "egraph/*", "engine/*", "cost/total"
# Compiled code checks types at each call, has no frames, and cannot be subclassed or copied.
DYNAMIC = {
    "terms": "custom notation numerals operators",
    "normal": "analysis fact_index infinity ranges",
    "egraph": "forks store",
    "engine": "strategy",
}
# These would lengthen the build, and gain nothing.
COLD = {
    "terms": "c_precedence c_types evaluate expansion floats ieee markup mismatch payloads printer"
    " size widths",
    "engine": "mending queries",
}


def modules() -> tuple[list[str], list[str]]:
    """Returns the files whose types mypyc needs, and those of them that it compiles."""
    root = Path("egraph_simp")
    read = [path for pattern in HOT for path in sorted(root.glob(f"{pattern}.py"))]
    read = [path for path in read if path.stem != "__init__"]
    left = {
        root / folder / f"{name}.py"
        for table in (DYNAMIC, COLD)
        for folder, names in table.items()
        for name in names.split()
    }
    return [str(path) for path in read], [str(path) for path in read if path not in left]


def extensions(folder: str) -> list[setuptools.Extension]:
    from mypyc.build import mypycify

    read, compiled = modules()
    options = ["--config-file=", "--follow-imports=skip", "--ignore-missing-imports"]
    found = mypycify(
        [*options, "--no-site-packages", f"--cache-dir={folder}/types", *read],
        only_compile_paths=compiled,
        opt_level="s",  # Small code builds sooner, and runs faster between the host's own work.
        debug_level="0",
        multi_file=True,
        target_dir=f"{folder}/c",
        group_name="egraph_simp._core",
    )
    arithmetic, guard = Path(folder, "c/int_ops.c"), Path("egraph_simp/include/interrupts.h")
    arithmetic.write_bytes(guard.read_bytes() + arithmetic.read_bytes())
    for extension in found:
        extension.include_dirs.append(f"{folder}/c/egraph_simp")  # The group's headers are there.
        # A newer compiler's warning about generated code is no reason to give up.
        extension.extra_compile_args = [a for a in extension.extra_compile_args if a != "-Werror"]
    return found


class ParallelBuild(build_ext):
    """The core is one extension, whose files setuptools would compile one after another."""

    def build_extensions(self) -> None:
        in_turn = self.compiler.compile

        def at_once(sources: list[str], **options: Any) -> list[str]:
            first = in_turn(sources[-1:], **options)  # Some compilers set themselves up here.
            with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
                rest = pool.map(lambda source: in_turn([source], **options), sources[:-1])
                return [*first, *(name for names in rest for name in names)]

        self.compiler.compile = at_once
        super().build_extensions()


def wants_compiling() -> bool:
    """Follows the switch, or else tries whether an empty extension builds."""
    if (choice := os.environ.get(SWITCH, "")) in ("0", "1"):
        return choice == "1"
    if choice:
        raise SystemExit(f"{SWITCH} is 0 or 1, not {choice!r}")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text("#include <Python.h>\nPyMODINIT_FUNC PyInit_probe(void) { return 0; }\n")
        probe = setuptools.Extension("probe", [str(source)], optional=True)
        command = build_ext(setuptools.Distribution({"ext_modules": [probe]}))
        command.build_lib = command.build_temp = folder
        command.ensure_finalized()
        command.run()
        return sys.implementation.name == "cpython" and Path(command.get_outputs()[0]).exists()


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    return [MYPY] if wants_compiling() else []


def build_wheel(*args: Any, **kwargs: Any) -> str:
    is_required = os.environ.get(SWITCH) == "1"
    if wants_compiling():
        os.environ[SWITCH] = "1"
        try:
            return build_meta.build_wheel(*args, **kwargs)
        except (Exception, SystemExit) as error:
            if is_required:
                raise
            print(f"The core stays in pure Python, as compiling failed: {error}", file=sys.stderr)
    os.environ[SWITCH] = "0"
    return build_meta.build_wheel(*args, **kwargs)


if __name__ == "__main__":
    # A folder of its own keeps the files of an earlier build out of the wheel.
    with tempfile.TemporaryDirectory() as build:
        compiles = "bdist_wheel" in sys.argv and os.environ.get(SWITCH) == "1"
        setuptools.setup(
            ext_modules=extensions(build) if compiles else [],
            cmdclass={"build_ext": ParallelBuild},
            options={"build": {"build_base": build}},
        )
