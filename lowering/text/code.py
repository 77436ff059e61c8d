"""Pieces of C++ text that know their type and how tightly they bind."""

from __future__ import annotations

from dataclasses import dataclass

from egraph_simp.lowering.machine.widths import I32, I64, I128, U32, U64, U128, CType, narrowest

_BINDING = ("?", "||", "&&", "|", "^", "&", "== != < <= > >=", "<< >>", "+ -", "* / %")
_LEVEL = {sign: level for level, signs in enumerate(_BINDING) for sign in signs.split()}
_UNARY, _PRIMARY = len(_BINDING), len(_BINDING) + 1
_SUFFIX = {I32: "", U32: "u", I64: "ll", U64: "ull"}


@dataclass(frozen=True)
class Code:
    text: str
    ctype: CType
    level: int = _PRIMARY
    exact: bool = True  # if not, the type is unsigned and the value is right only modulo its size
    constant: int | None = None

    def within(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"

    @property
    def operand(self) -> str:
        """The text, with the brackets that it needs beside any infix operator."""
        return self.within(_UNARY)


def literal(value: int, ctype: CType | None = None, hexadecimal: bool = False) -> Code:
    """The value as `ctype`, modulo its size; by default as the first type that holds it."""
    if ctype is None:
        ctype = I32 if I32.holds((value, value)) else narrowest((value, value)) or U128
    wrapped = ctype.wrap(value)
    if ctype in (U128, I128):
        high, low = divmod(wrapped % (1 << 128), 1 << 64)
        text = f"((unsigned __int128){high:#x}ull << 64 | {low:#x}ull)"
        if ctype.is_signed or not high:
            text = f"({ctype.name}){text if high else f'{low}ull'}"
    elif ctype not in _SUFFIX:
        text = f"({ctype.name}){wrapped}"
    elif wrapped == ctype.low < 0:  # its magnitude is no literal of this type
        text = f"({wrapped + 1}{_SUFFIX[ctype]} - 1)"
    else:
        text = (hex(wrapped) if hexadecimal and wrapped > 255 else str(wrapped)) + _SUFFIX[ctype]
    return Code(text, ctype, _UNARY, wrapped == value, value)


def cast(code: Code, ctype: CType, exact: bool = True) -> Code:
    if code.ctype == ctype:
        return code
    if code.constant is not None:
        return literal(code.constant, ctype)
    return Code(f"({ctype.name}){code.operand}", ctype, _UNARY, exact)


def call(function: str, ctype: CType, *args: Code) -> Code:
    return Code(f"{function}({', '.join(a.text for a in args)})", ctype)


def prefix(sign: str, a: Code) -> Code:
    text = a.operand
    return Code(f"{sign}({text})" if text[0] == "-" else sign + text, a.ctype, _UNARY)


def infix(a: Code, sign: str, b: Code, ctype: CType) -> Code:
    level = _LEVEL[sign]
    left, right = level, level + 1
    if sign in ("|", "^", "&", "<<", ">>"):  # few readers know where these bind
        right = _UNARY
        left = level if a.level == level and len(sign) == 1 else _UNARY
    elif level == _LEVEL["<"]:
        left = right = _LEVEL["+"]
    elif sign == "||":
        right = _LEVEL["&&"] + 1
        left = level if a.level == level else right
    return Code(f"{a.within(left)} {sign} {b.within(right)}", ctype, level)


def choice(condition: Code, a: Code, b: Code, ctype: CType) -> Code:
    return Code(f"{condition.within(1)} ? {a.within(1)} : {b.text}", ctype, _LEVEL["?"])
