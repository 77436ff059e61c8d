"""Asks the compiler how a kernel's parameters are laid out, and converts arguments to match.

Neither CuPy nor the driver checks an argument: each parameter takes whatever bytes it finds.
"""

from __future__ import annotations

import itertools
import math
import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.lowering.launch.host_compiler import INCLUDE
from egraph_simp.terms import ieee
from egraph_simp.terms.types import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from egraph_simp.terms.widths import sized

Members: TypeAlias = tuple[tuple[int, str], ...]
"""Members of struct parameters: the parameter's place, and a path such as `shape.size[2]`."""

Kernels: TypeAlias = Mapping[str, Members]
"""The C++ name of each kernel to be launched, with the members that its launches will give."""

TABLE = "es_slots"
_PATH = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\[[0-9]{1,9}\])*", re.ASCII)
_INTEGERS, _FLOATS = "biu", "fB"
_FLOAT_OF_SIZE = {2: FLOAT16, 4: FLOAT32, 8: FLOAT64}


class _Slot(NamedTuple):
    """The layout of one parameter or member, as `EsSlot` in signature.h describes it."""

    kind: str
    size: int
    alignment: int
    offset: int

    def __str__(self) -> str:
        named = {"B": "bfloat16", "P": "pointer", "V": f"struct or array of {self.size} bytes"}
        return named.get(self.kind) or np.dtype(f"{self.kind}{self.size}").name


def members_of(args: Sequence[Any]) -> Members:
    structs = [(n, arg) for n, arg in enumerate(args) if isinstance(arg, Mapping)]
    return tuple((n, path) for n, arg in structs for path in arg if _PATH.fullmatch(path))


def with_tables(source: str, kernels: Kernels) -> str:
    """Appends a constant for each kernel, whose bytes `Signature` reads.

    Its name is `TABLE` followed by the kernel's position.
    """
    lines = [(INCLUDE / "signature.h").read_text("utf-8"), '#line 1 "kernel.cu"', source, ""]
    for number, (kernel, members) in enumerate(kernels.items()):
        pointer = f"decltype(&{kernel})"
        slots = [f"{pointer}()"]
        for place, path in members:
            function = f"es_member{len(lines)}"
            lines.append(f"ES_MEMBER({function}, {path})")
            slots.append(f"{function}<EsParameter<{place}, {pointer}>::EsType>(0)")
        table = f"es_table({', '.join(slots)})"
        lines.append(f'extern "C" __device__ const auto {TABLE}{number} = {table};')
    return "\n".join([*lines, ""])


def table_in_ptx(ptx: str, number: int) -> bytes:
    found = re.search(rf"\.b8 {TABLE}{number}\[(\d+)\] = \{{([\d, ]*)\}}", ptx)
    if not found:
        raise Error("NVRTC's PTX does not describe the kernel's parameters")
    return bytes(map(int, found[2].split(","))).ljust(int(found[1]), b"\0")


class Signature:
    def __init__(self, table: bytes, members: Members) -> None:
        *slots, _ = (_Slot(chr(kind), *rest) for kind, *rest in struct.iter_unpack("4I", table))
        count = len(slots) - len(members)
        self._parameters = slots[:count]
        pairs = zip(members, slots[count:], strict=True)
        self._members = {member: slot for member, slot in pairs if slot.size}

    @property
    def sizes(self) -> list[int]:
        return [slot.size for slot in self._parameters]

    def arguments(self, args: Sequence[Any], labels: Sequence[str] = ()) -> list[Any]:
        """Returns an array for each pointer, and a NumPy scalar for every other parameter."""
        if len(args) != len(self._parameters):
            raise Error(f"the kernel takes {len(self._parameters)} arguments, not {len(args)}")
        fitted = []
        for place, arg in enumerate(args):
            try:
                fitted.append(self._argument(place, arg))
            except Error as cause:
                raise Error(f"{label(labels, place)}: {cause}") from None
        return fitted

    def _argument(self, place: int, arg: Any) -> Any:
        slot = self._parameters[place]
        if isinstance(arg, np.ndarray):
            if slot.kind != "P":
                raise Error(f"an array is given for a scalar ({slot})")
            if arg.dtype.hasobject or not arg.dtype.isnative:
                raise Error(f"an array of {arg.dtype} does not hold plain numbers of this machine")
            return arg
        if slot.kind == "P":
            raise Error("a scalar is given for a pointer")
        if not isinstance(arg, Mapping):
            return _scalar(slot, arg)
        if slot.kind != "V":
            raise Error(f"a struct is given for a scalar ({slot})")
        return self._struct(place, arg)

    def _struct(self, place: int, members: Mapping[str, Any]) -> np.void:
        whole, end = self._parameters[place], 0
        pieces: list[tuple[int, bytes, str]] = []
        for path, value in members.items():
            slot = self._members.get((place, path)) or _guessed_slot(value, end)
            if isinstance(value, np.integer | np.floating):
                value = value.item()
            if slot.kind == "P" and isinstance(value, int) and value == 0:
                slot = slot._replace(kind="u")
            try:
                pieces.append((slot.offset, _scalar(slot, value).tobytes(), path))
            except Error as cause:
                raise Error(f"{path}: {cause}") from None
            end = slot.offset + slot.size
        record = bytearray(whole.size)
        ends = [(0, b"", "its start"), *sorted(pieces), (whole.size, b"", "its end")]
        for (offset, data, path), (following, _, other) in itertools.pairwise(ends):
            # Padding is always shorter than the struct's alignment.
            if not 0 <= (gap := following - offset - len(data)) < whole.alignment:
                problem = "no room" if gap < 0 else "a member missing"
                raise Error(f"the struct has {problem} between {path} and {other}")
            record[offset : offset + len(data)] = data
        return np.void(bytes(record))


def label(labels: Sequence[str], place: int) -> str:
    return labels[place] if place < len(labels) else f"argument {place + 1}"


def _guessed_slot(value: Any, end: int) -> _Slot:
    """Places a private member after the previous one, in the type that its value suggests."""
    plain = np.float32 if isinstance(value, float) else np.int32
    dtype = value.dtype if isinstance(value, np.generic) else np.dtype(plain)
    return _Slot(dtype.kind, dtype.itemsize, dtype.alignment, end + -end % dtype.alignment)


def _scalar(slot: _Slot, value: Any) -> np.generic:
    if isinstance(value, np.generic):
        if value.nbytes != slot.size:
            raise Error(f"a NumPy {value.dtype} does not have the size of its parameter ({slot})")
        # A 16-bit float may be given as its bits, as NumPy has no bfloat16.
        may_be_bits = slot.size == 2 and value.dtype.kind == "u" and slot.kind in _FLOATS
        kinds = {value.dtype.kind, slot.kind}
        is_mixed = (kinds & {*_INTEGERS} and kinds & {*_FLOATS}) or kinds == {*_FLOATS}
        if is_mixed and not may_be_bits:
            raise Error(f"a NumPy {value.dtype} does not have the type of its parameter ({slot})")
        return value
    if not isinstance(value, int | float):
        raise Error(f"give a NumPy array or a number, not {type(value).__name__}")
    number = _float(slot, value) if slot.kind in _FLOATS else _integer(slot, value)
    if number is None:
        raise Error(f"{value!r} does not fit the type of its parameter ({slot})")
    return number


def _integer(slot: _Slot, value: float) -> np.generic | None:
    if slot.kind not in _INTEGERS:
        return None
    low, high = (0, 1) if slot.kind == "b" else sized(8 * slot.size, slot.kind == "i").range
    if not low <= value <= high or value != int(value):
        return None
    number: np.generic = np.dtype(f"{slot.kind}{slot.size}").type(int(value))
    return number


def _float(slot: _Slot, value: float) -> np.generic | None:
    kind = BFLOAT16 if slot.kind == "B" else _FLOAT_OF_SIZE[slot.size]
    bits = ieee.encode(kind, value)
    if math.isinf(ieee.decode(kind, bits)) and abs(value) != math.inf:
        return None
    number: np.generic = np.dtype(f"u{slot.size}").type(bits)
    return number if slot.kind == "B" else number.view(f"f{slot.size}")
