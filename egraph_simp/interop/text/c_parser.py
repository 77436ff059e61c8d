"""Parses one C expression of integer arithmetic for `from_c`, which needs no compiler."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from egraph_simp.errors import ParseError
from egraph_simp.frontend.parsing.tokens import Token, tokenize
from egraph_simp.terms.c_precedence import PRECEDENCE

_MAX_DEPTH = 100
_TYPE_WORDS = frozenset(
    "void bool char short int long signed unsigned float double const volatile struct".split()  # noqa: SIM905
)
_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_NOT_READ = frozenset(
    """sizeof alignof decltype new delete throw operator typename template asm and or not xor compl
    = += -= *= /= %= &= |= ^= <<= >>= ++ -- -> { ,""".split()  # noqa: SIM905
)
_CHOICE = PRECEDENCE["="]
_BINDING = {sign: level for sign, level in PRECEDENCE.items() if level > _CHOICE} | {"?": _CHOICE}


@dataclass(slots=True)
class Node:
    start: int  # This is its offset in the text.


@dataclass(slots=True)
class Number(Node):
    text: str


@dataclass(slots=True)
class Name(Node):
    text: str  # It includes any `::` qualifiers.


@dataclass(slots=True)
class Unary(Node):
    sign: str
    operand: Node


@dataclass(slots=True)
class Binary(Node):
    sign: str
    left: Node
    right: Node


@dataclass(slots=True)
class Conditional(Node):
    condition: Node
    then: Node
    otherwise: Node


@dataclass(slots=True)
class Cast(Node):
    words: list[str]
    operand: Node


@dataclass(slots=True)
class FunctionCall(Node):
    name: str
    arguments: list[Node]


@dataclass(slots=True)
class Index(Node):
    base: Node
    index: Node


@dataclass(slots=True)
class Member(Node):
    base: Node
    name: str


def parse_expression(text: str, is_typedef: Callable[[str], bool]) -> Node:
    """Returns the tree. The left operand of a `Binary` counts as no deeper than the node itself.

    The parser asks what each name is, since `(n)-x*2` is a cast only if `n` is a type.
    """
    parser = _ExpressionParser(text, is_typedef)
    root = parser.expression()
    if parser.ahead:
        raise parser.error(f"unexpected '{parser.ahead}'")
    return root


class _ExpressionParser:
    def __init__(self, text: str, is_typedef: Callable[[str], bool]) -> None:
        self._text, self._is_typedef, tokens = text, is_typedef, tokenize(text)
        end = tokens[-1].end if tokens else 0
        self._tokens = [*tokens, Token("end", "", end, end)]
        self._next = self._depth = 0
        self.ahead = self._tokens[0].text  # This is the text of the next token.

    def error(self, cause: str) -> ParseError:
        token = self._tokens[self._next]
        if token.text in _NOT_READ or token.kind in ("string", "directive"):
            cause = f"'{token.text.strip()}' is not integer arithmetic"
        return ParseError(cause, self._text, token.start)

    def _take(self, expected: str | None = None) -> Token:
        if expected and expected != self.ahead:
            raise self.error(f"expected '{expected}'")
        self._next += 1
        self.ahead = self._tokens[self._next].text
        return self._tokens[self._next - 1]

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise self.error(f"the expression is nested more than {_MAX_DEPTH} deep")

    def expression(self, level: int = _CHOICE) -> Node:
        depth = self._depth
        left = self._prefixed()
        while (binding := _BINDING.get(self.ahead, -1)) >= level:
            self._depth = depth + 1
            if (sign := self._take().text) == "?":
                then = self.expression()
                self._take(":")
                left = Conditional(left.start, left, then, self.expression())
            else:
                left = Binary(left.start, sign, left, self.expression(binding + 1))
        self._depth = depth
        return left

    def _prefixed(self) -> Node:
        self._descend()
        if self.ahead in ("+", "-", "!", "~"):
            token = self._take()
            return Unary(token.start, token.text, self._prefixed())
        if self.ahead != "(":
            return self._suffixed(self._primary())
        start = self._take().start
        if words := self._type_before(")"):
            return Cast(start, words, self._prefixed())
        inner = self.expression()
        self._take(")")
        return self._suffixed(inner)

    def _is_type(self, name: str) -> bool:
        return name in _TYPE_WORDS or self._is_typedef(name)

    def _type_before(self, closer: str) -> list[str]:
        """Takes a type and the sign that closes it, or else nothing. `std::size_t` is one word."""
        tokens, last = self._tokens, self._next
        while tokens[last].kind == "name" or tokens[last].text in ("::", "*", "&"):
            last += 1
        if last == self._next or tokens[last].text != closer:
            return []
        words = " ".join(t.text for t in tokens[self._next : last]).replace(" :: ", "::").split()
        if closer == ")" and not self._is_type(words[0]):
            return []
        self._next = last
        self._take()
        return words

    def _primary(self) -> Node:
        start = (token := self._tokens[self._next]).start
        if token.kind == "number":
            return Number(start, self._take().text)
        name = "" if self.ahead == "::" else self._name("an operand")
        while self.ahead == "::":
            name += self._take().text + self._name("a name")
        if name in _CASTS:
            self._take("<")
            if not (words := self._type_before(">")):
                raise self.error("expected an integer type")
        elif name in _TYPE_WORDS or (self.ahead == "(" and self._is_typedef(name)):
            words = [name]
        elif self.ahead == "(":
            return FunctionCall(start, name, self._arguments())
        else:
            return Name(start, name)
        if len(operands := self._arguments()) != 1:
            raise ParseError("a cast takes one operand", self._text, start)
        return Cast(start, words, operands[0])

    def _name(self, role: str) -> str:
        if self._tokens[self._next].kind != "name" or self.ahead in _NOT_READ:
            raise self.error(f"expected {role}" + f", not '{self.ahead}'" * bool(self.ahead))
        return self._take().text

    def _arguments(self) -> list[Node]:
        arguments: list[Node] = []
        self._take("(")
        while self.ahead != ")":
            if arguments:
                self._take("," if self.ahead == "," else ")")
            arguments.append(self.expression())
        self._take()
        return arguments

    def _suffixed(self, node: Node) -> Node:
        while self.ahead in ("[", "."):
            self._descend()
            if self._take().text == ".":
                node = Member(node.start, node, self._name("a member's name"))
            else:
                node = Index(node.start, node, self.expression())
                self._take("]")
        return node
