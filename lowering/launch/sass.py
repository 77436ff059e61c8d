"""Disassembles cubins, and counts each kernel's instructions, registers, spills and loops."""

from __future__ import annotations

import io
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import nvrtc
from egraph_simp.lowering.launch.executed import GLOBAL_ACCESSES, SassLine, Trace, executed, opcode
from egraph_simp.lowering.launch.nvrtc import Cubin

_INSTRUCTION_BYTES = 16
_LINE = re.compile(r"^\s+/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", re.MULTILINE)
_BRANCH = re.compile(r"\bBRA\b.*\b0x([0-9a-f]+)$")
# A call through a register has an offset too, which is not where it leads.
_JUMP = re.compile(r"\b(?:BRA\b.*|CALL\.REL\S* +(?:!?U?P\d, )?)\b0x([0-9a-f]+)$")
_RESOURCES = re.compile(
    r"Function properties for (\S+)\n.* (\d+) bytes spill stores.*\n.*Used (\d+) registers"
)


@dataclass(frozen=True)
class CodeRange:
    """A run of a kernel's instructions: `code[start:stop]`."""

    start: int
    stop: int
    accesses: int  # It counts the accesses to global memory.

    @property
    def instructions(self) -> int:
        return self.stop - self.start

    def encloses(self, other: CodeRange) -> bool:
        return self != other and self.start <= other.start and other.stop <= self.stop


@dataclass(frozen=True)
class KernelSass:
    name: str  # The name is mangled, unless the kernel is extern "C".
    code: tuple[str, ...]  # Padding and the slow paths that the kernel calls are left out.
    registers: int  # Each thread is given this many.
    spills: int  # It counts the bytes stored.
    loops: tuple[CodeRange, ...]
    lines: tuple[SassLine, ...] = field(repr=False)  # These include the subroutines.
    subroutines: Mapping[int, str] = field(repr=False)  # Each has its name, by its first line.

    @cached_property
    def trace(self) -> Trace:
        """One thread executes this much, where each loop of unknown length runs once."""
        found = executed(self.lines, self.subroutines)
        # A kernel that never ends without a trap counts in full.
        whole = _span(self.code, 0, len(self.code))
        return found if found.instructions else Trace(whole.instructions, whole.accesses)

    @property
    def executed(self) -> int:
        return self.trace.instructions

    @property
    def instructions(self) -> int:
        return len(self.code)

    @property
    def hot(self) -> CodeRange:
        """Returns the innermost loop with the most global accesses, or else the whole kernel."""
        busy = [loop for loop in self.loops if loop.accesses]
        innermost = [loop for loop in busy if not any(map(loop.encloses, busy))]
        whole = _span(self.code, 0, len(self.code))
        return max(innermost, key=lambda loop: loop.accesses, default=whole)

    @property
    def per_access(self) -> float:
        """The instructions for each global access of the hot loop, which unrolling leaves alone."""
        hot = self.hot
        return hot.instructions / max(hot.accesses, 1)


def available() -> bool:
    try:
        _nvdisasm()
    except Error:
        return False
    return nvrtc.available()


def measure(
    source: str, arch: str = nvrtc.DEFAULT_ARCH, options: Sequence[str] = ()
) -> dict[str, KernelSass]:
    """Returns the kernels of one source, by name."""
    return disassemble([nvrtc.compile_cubin(source, arch, options)])[0]


def disassemble(cubins: Sequence[Cubin]) -> list[dict[str, KernelSass]]:
    """Returns each cubin's kernels, by name.

    nvdisasm takes over half a second to start and reads one cubin a run, so the machine code of
    all the cubins of an architecture is joined, and handed to it as one raw binary.
    """
    tool = _nvdisasm()
    results: list[dict[str, KernelSass]] = [{} for _ in cubins]
    for arch in dict.fromkeys(cubin.arch for cubin in cubins):
        binary = bytearray()
        kernels = []
        for cubin, result in zip(cubins, results, strict=True):
            if cubin.arch == arch:
                for name, body, subroutines, registers, spills in _kernels(cubin):
                    addresses = range(len(binary), len(binary) + len(body), _INSTRUCTION_BYTES)
                    kernels.append((result, name, addresses, subroutines, registers, spills))
                    binary += body
        listing = _listing(tool, arch, binary) if binary else {}
        for result, name, addresses, subroutines, registers, spills in kernels:
            code, loops = _read(listing, addresses[: min(subroutines, default=None)])
            lines = tuple(_line(listing[address], addresses) for address in addresses)
            result[name] = KernelSass(name, code, registers, spills, loops, lines, subroutines)
    return results


def _nvdisasm() -> str:
    try:
        import elftools  # noqa: F401
        from cuda.pathfinder import find_nvidia_binary_utility
    except ImportError as cause:
        raise Error(f"{cause.name} is missing; {nvrtc.INSTALL}") from cause
    tool: str | None = find_nvidia_binary_utility("nvdisasm")
    if tool is None:
        raise Error(f"nvdisasm is missing; {nvrtc.INSTALL}")
    return tool


def _kernels(cubin: Cubin) -> Iterator[tuple[str, bytes, dict[int, str], int, int]]:
    """Yields each kernel's name, machine code, subroutines, registers and spilled bytes."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    elf = ELFFile(io.BytesIO(cubin.image))
    table = elf.get_section_by_name(".symtab")
    assert isinstance(table, SymbolTableSection)
    section_of: dict[str, int] = {}
    subroutines: dict[int, dict[int, str]] = {}
    for symbol in table.iter_symbols():
        if symbol["st_info"]["type"] == "STT_FUNC":
            section, offset = symbol["st_shndx"], symbol["st_value"]
            section_of[symbol.name] = section
            if offset:  # This is a subroutine, which follows the kernel in the kernel's section.
                subroutines.setdefault(section, {})[offset // _INSTRUCTION_BYTES] = symbol.name
    for name, spills, registers in sorted(_RESOURCES.findall(cubin.log)):
        body = elf.get_section(section_of[name]).data()
        yield name, body, subroutines.get(section_of[name], {}), int(registers), int(spills)


def _listing(tool: str, arch: str, binary: bytearray) -> dict[int, str]:
    """Returns each instruction, by address."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "code.bin")
        path.write_bytes(binary)
        machine = arch.replace("sm_", "SM").removesuffix("f")
        command = [tool, "--no-dataflow", "--binary", machine, str(path)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        except OSError as cause:
            raise Error(f"cannot run {tool}: {cause.strerror}") from cause
    if done.returncode:
        raise Error(f"nvdisasm cannot read code for {arch}: {done.stderr.strip()}")
    return {int(address, 16): text for address, text in _LINE.findall(done.stdout)}


def _line(text: str, addresses: range) -> SassLine:
    jump = _JUMP.search(text)
    is_inside = jump and int(jump[1], 16) in addresses
    return SassLine(text, addresses.index(int(jump[1], 16)) if jump and is_inside else None)


def _read(
    listing: dict[int, str], addresses: range
) -> tuple[tuple[str, ...], tuple[CodeRange, ...]]:
    code: list[str] = []
    position: dict[int, int] = {}
    loops = []
    for address in addresses:
        text = listing[address]
        position[address] = len(code)
        branch = _BRANCH.search(text)
        target = int(branch[1], 16) if branch else None
        if text != "NOP" and target != address:  # A branch to itself ends every section.
            code.append(text)
            if target in position:
                loops.append(_span(code, position[target], len(code)))
    return tuple(code), tuple(loops)


def _span(code: Sequence[str], start: int, stop: int) -> CodeRange:
    return CodeRange(start, stop, sum(opcode(text) in GLOBAL_ACCESSES for text in code[start:stop]))
