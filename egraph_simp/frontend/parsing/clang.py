"""Runs clang on a CUDA file, as the device side of a compilation."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.frontend.parsing.token_lists import with_joined_chevrons
from egraph_simp.frontend.parsing.tree import (
    CxxType,
    Declaration,
    Diagnostic,
    Entity,
    Extent,
    Instance,
    Syntax,
    TranslationUnit,
)

PROBE = "egraph_simp_probe"
"""The names that we add to a file, to ask clang about it, start with this."""
STANDARDS = ("c++11", "c++14", "c++17", "c++20")
MAX_SECONDS = 120
_MAX_PRECOMPILED = 8
_RELOCATABLE = "-fgpu-rdc"
_INSTALL = "install it with: pip install 'egraph-simp[cuda]'"
_HERE = Path(__file__).parent
_PRELUDE = _HERE / "include" / "prelude.h"
# An empty module stands in for the package, whose own `__init__` would import the simplifier.
_START = """
import sys
package = sys.modules["egraph_simp"] = type(sys)("egraph_simp")
package.__path__ = sys.argv[1:]
from egraph_simp.frontend.parsing.libclang.process import main
main()
"""
_DEFINITION = re.compile(r"[A-Za-z_]\w*(?:\([\w\s,.]*\))?(?:=[^\r\n\0]*)?(?<!\\)", re.ASCII)


@dataclass(frozen=True)
class BuildFlags:
    """What the compiler's command line says about a file."""

    include: tuple[str, ...] = ()
    define: tuple[str, ...] = ()  # Each is `NAME` or `NAME=VALUE`.
    undefine: tuple[str, ...] = ()
    std: str = "c++17"
    arch: str = "sm_90"

    def __post_init__(self) -> None:
        if self.std not in STANDARDS:
            raise Error(f"unknown standard {self.std!r}; known: {', '.join(STANDARDS)}")
        for text in self.define:
            if not _DEFINITION.fullmatch(text):
                raise Error(f"a macro is defined as NAME or NAME=VALUE, not {text!r}")
        for text in self.undefine:
            if not (text.isidentifier() and text.isascii()):
                raise Error(f"{text!r} is no name of a macro")
        for folder in self.include:
            if not folder or "\0" in folder:
                raise Error(f"{folder!r} is no name of a folder")

    @property
    def known_arch(self) -> str:
        """A wrong `arch` is refused only where candidates are compiled for it."""
        return self.arch if re.fullmatch(r"sm_[0-9]{2,3}[af]?", self.arch) else BuildFlags.arch

    @property
    def directives(self) -> str:
        """Returns preprocessor lines with the effect of `define` and `undefine`."""
        pairs = [text.split("=", 1) if "=" in text else (text, "1") for text in self.define]
        lines = [f"#define {name} {value}\n" for name, value in pairs]
        return "".join([*lines, *(f"#undef {name}\n" for name in self.undefine)])


def missing() -> str | None:
    """Returns what must be installed before a file can be parsed, if anything."""
    try:
        _installation()
    except Error as error:
        return str(error)
    return None


def parse(text: str, name: str, flags: BuildFlags) -> TranslationUnit:
    """`name` is the file's path, beside which its headers are looked for."""
    joined = with_joined_chevrons(text)
    reply = _run("parse", joined, name, flags)
    # The flag lets a kernel launch another, but refuses some `extern __shared__` arrays.
    if any(_RELOCATABLE in found["message"] for found in reply["diagnostics"]):
        reply = _run("parse", joined, name, flags, _RELOCATABLE)
    return _decoded(reply, text, name)


def messages(text: str, name: str, flags: BuildFlags) -> list[str]:
    """Returns what each `#pragma message` of the text says."""
    reply = _run("preprocess", text, name, flags)
    return [found["message"] for found in reply["diagnostics"] if not found["is_error"]]


@functools.cache
def _installation() -> tuple[str, tuple[str, ...]]:
    """Returns the path of libclang, and the arguments that find its headers and CUDA's."""
    if library := os.environ.get("EGRAPH_SIMP_LIBCLANG"):
        folders = Path(library).resolve().parent, Path(library).parent
        found = [p for folder in folders for p in folder.glob("clang/*/include/stddef.h")]
        if not os.path.isfile(library) or not found:
            raise Error(
                f"EGRAPH_SIMP_LIBCLANG is no libclang with its headers beside it: {library}"
            )
        resources = found[0].parents[1]
    else:
        spec = importlib.util.find_spec("clang")
        native = Path(spec.origin if spec and spec.origin else "").parent / "native"
        library = next(map(str, native.glob("libclang.*")), None) if spec else None
        resources = native / "resource"
        if library is None or not resources.is_dir():
            raise Error(f"clang is missing; {_INSTALL}")
    try:
        from cuda.pathfinder import find_nvidia_header_directory

        headers = [find_nvidia_header_directory(name) for name in ("cudart", "cccl")]
    except ImportError:
        headers = [None]
    if not all(headers):
        raise Error(f"CUDA's headers are missing; {_INSTALL}")
    system = [word for folder in headers for word in ("-isystem", str(folder))]
    return library, ("-resource-dir", str(resources), *system, "-idirafter", str(_PRELUDE.parent))


def _run(task: str, text: str, name: str, flags: BuildFlags, *extra: str) -> Any:
    common = (
        *("-x", "cuda", "--cuda-device-only", "-nocudainc", "-nocudalib", f"-std={flags.std}"),
        *(
            f"--cuda-gpu-arch={flags.known_arch}",
            "-Xclang",
            "-target-sdk-version=12.4",  # With one that it does not know, clang fails on `<<<`.
            "-ferror-limit=0",
            *extra,
        ),
        *("-Wno-everything", "-W#pragma-messages", "-fbracket-depth=256", *_installation()[1]),
    )
    own = [
        *(
            word
            for folder in (*flags.include, *_toolkit())
            for word in _search(os.path.abspath(folder))
        ),
        *(f"-D{definition}" for definition in flags.define),
        *(f"-U{macro}" for macro in flags.undefine),
    ]
    if header := _precompiled(common):
        reply = _ask(task, text, name, [*common, "-include-pch", str(header), *own])
        if not reply["status"] and all(d["places"][0][0] for d in reply["diagnostics"]):
            return reply
    reply = _ask(task, text, name, [*common, "-include", _PRELUDE.name, *own])
    if reply["status"]:
        raise Error(f"clang gave up on {os.path.basename(name)}; it may be nested too deeply")
    _check_prelude(reply)
    if header:  # It is out of date, as after an upgrade of the C++ library.
        with suppress(OSError):
            header.unlink()
    return reply


def _toolkit() -> list[str]:
    """Returns the headers of an installed toolkit, which nvcc would find without being told."""
    nvcc = shutil.which("nvcc")
    homes = os.environ.get("CUDA_HOME"), nvcc and Path(nvcc).resolve().parents[1], "/usr/local/cuda"
    folders = [os.path.join(home, "include") for home in homes if home]
    return [folder for folder in folders if os.path.isfile(f"{folder}/cuda_runtime.h")][:1]


def _search(folder: str) -> tuple[str, str]:
    """Another toolkit only adds libraries such as cuBLAS, since the prelude has read our own."""
    is_toolkit = os.path.isfile(os.path.join(folder, "cuda_runtime.h"))
    return "-idirafter" if is_toolkit else "-I", folder


def _check_prelude(reply: Mapping[str, Any]) -> None:
    for found in reply["diagnostics"]:
        is_standard = re.match(r"'(c(math|stdlib|limits)|(stdlib|string)\.h)'", found["message"])
        if found["is_system"] and is_standard and found["message"].endswith("file not found"):
            raise Error("the headers of the C++ library are missing; install g++")


def _ask(task: str, text: str, name: str, arguments: Sequence[str], output: str = "") -> Any:
    request = {"task": task, "text": text, "name": name, "arguments": arguments, "output": output}
    request |= {"library": _installation()[0], "probe": PROBE}
    command = [sys.executable, "-I", "-S", "-c", _START, str(_HERE.parents[1])]
    try:
        done = subprocess.run(
            command, input=json.dumps(request).encode(), capture_output=True, timeout=MAX_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Error(f"clang took more than {MAX_SECONDS} s for {os.path.basename(name)}") from None
    except OSError as error:
        raise Error(f"cannot start clang: {error}") from None
    if done.returncode == 1:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Error(f"cannot run clang: {cause}")
    return {"status": done.returncode} if done.returncode else json.loads(done.stdout)


def _precompiled(arguments: Sequence[str]) -> Path | None:
    """Returns the prelude in compiled form, which saves a second at each parse."""
    library = _installation()[0]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(home) / "egraph-simp"
    try:
        stamps = [os.stat(path).st_mtime_ns for path in (library, _PRELUDE)]
        key = hashlib.sha256(repr((library, stamps, arguments)).encode()).hexdigest()[:24]
        if not folder.is_absolute():
            return None
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status, path = folder.stat(), folder / f"prelude-{key}.pch"
        # clang trusts the file, so nobody else may be able to replace it.
        if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
            return None
        if not path.exists():
            _precompile(path, arguments)
        return path if path.exists() else None
    except (OSError, Error):
        return None


def _precompile(path: Path, arguments: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as work:
        output, name = os.path.join(work, path.name), str(path.with_name("prelude.cu"))
        reply = _ask(
            "precompile",
            "",
            name,
            [*arguments, "-fpch-instantiate-templates", "-include", _PRELUDE.name],
            output,
        )
        if not reply["status"] and not any(found["is_error"] for found in reply["diagnostics"]):
            os.replace(output, path)
    kept = sorted(path.parent.glob("prelude-*.pch"), key=os.path.getmtime)
    for old in kept[:-_MAX_PRECOMPILED]:
        old.unlink()


def _local(path: str) -> str:
    """Paths from clang and from source text are UTF-8, which the locale may be unable to spell."""
    return os.fsdecode(path.encode(errors="surrogateescape"))


def real_path(path: str) -> str:
    return os.path.realpath(_local(path))


def read_header(path: str) -> str:
    try:
        return Path(_local(path)).read_bytes().decode(errors="surrogateescape")
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None


def _character_offsets(text: str) -> Callable[[int], int]:
    """Returns a function from clang's offsets, which count bytes."""
    if text.isascii():
        return lambda offset: offset
    widths = (len(character.encode(errors="surrogateescape")) for character in text)
    offsets = {total: n for n, total in enumerate(itertools.accumulate(widths, initial=0))}
    return lambda offset: offsets.get(offset, len(text))


def _decoded(reply: Mapping[str, Any], text: str, name: str) -> TranslationUnit:
    paths = [row[3] for row in reply["includes"] if row[4]]
    texts = {path: text if path == name else read_header(path) for path in {name, *paths}}
    converters = {path: _character_offsets(text) for path, text in texts.items()}

    def offset(file: str, at: int) -> int:
        return converters[file](at) if file in converters else at

    def extent(row: Sequence[Any]) -> Extent:
        return Extent(row[0], offset(row[0], row[1]), offset(row[0], row[2]))

    types = [CxxType(row["kind"]) for row in reply["types"]]
    nodes = [Syntax(row["kind"], *extent(row["extent"])) for row in reply["nodes"]]
    entities = [
        Entity(
            *(row["kind"], row["name"], extent(row["extent"])),
            *(offset(row["extent"][0], row["position"]), row["scope"], frozenset(row["traits"])),
        )
        for row in reply["entities"]
    ]
    links: dict[str, Sequence[Any]] = {
        **dict.fromkeys(("type", "element", "result"), types),
        **dict.fromkeys(("entity", "overloads", "fields", "parameters", "origins"), entities),
        "pattern": entities,
        **dict.fromkeys(("tree", "operands", "parts"), nodes),
    }
    for table, values in (("types", types), ("nodes", nodes), ("entities", entities)):
        for value, row in zip(values, reply[table], strict=True):
            for key, given in row.items():
                if key in links and isinstance(given, list):
                    setattr(value, key, tuple(links[key][n] for n in given if n is not None))
                elif key in links and given is not None:
                    setattr(value, key, links[key][given])
                elif key not in ("extent", "position", "traits"):
                    setattr(value, key, given)
    return TranslationUnit(
        name,
        texts,
        {
            entities[index]: tuple(Instance(s, n if n is None else entities[n]) for s, n in found)
            for index, found in reply["roots"]
        },
        tuple(
            Declaration(extent(r), r[3], tuple(r[4]), frozenset(r[5]), tuple(map(extent, r[6])))
            for r in reply["outline"]
        ),
        {extent(row): row[3] for row in reply["macros"]},
        {extent(row): row[3] for row in reply["includes"]},
        tuple(map(extent, reply["skipped"])),
        tuple(
            Diagnostic(
                *(row["message"], row["is_error"], row["is_system"]),
                tuple((file, offset(file, at)) for file, at in row["places"]),
            )
            for row in reply["diagnostics"]
        ),
    )
