"""Parses one C expression for `from_c`, which needs no compiler.

The parser asks what each name is, since `(n)-x*2` is a cast only if `n` is a type.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from egraph_simp.errors import ParseError
from egraph_simp.frontend.parsing.tokens import Token, closer, tokenize
from egraph_simp.terms.c_precedence import PRECEDENCE

MAX_DEPTH = 100
TYPE_WORDS = frozenset(
    "void bool char short int long signed unsigned float double const volatile struct".split()  # noqa: SIM905
)
ASSIGNMENTS = frozenset(("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="))
_TOO_DEEP = f"the expression is nested more than {MAX_DEPTH} deep"
_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_UNEVALUATED = ("sizeof", "alignof", "decltype", "__alignof__")
_NOT_READ = frozenset(
    "new delete throw operator typename template asm __asm__ __asm and or not xor compl".split()  # noqa: SIM905
)

Role: TypeAlias = Callable[[str], str | None]
"""Says of a name that it is a "type" or a "value", or None when that is not known."""


@dataclass(frozen=True)
class Node:
    start: int
    end: int


@dataclass(frozen=True)
class Number(Node):
    text: str


@dataclass(frozen=True)
class Name(Node):
    text: str  # with any `::` qualifiers


@dataclass(frozen=True)
class Raw(Node):
    """A string, a braced list or a template's name: text whose parts are not looked into."""


@dataclass(frozen=True)
class Unevaluated(Node):
    keyword: str
    words: tuple[str, ...]


@dataclass(frozen=True)
class Group(Node):
    inner: Node


@dataclass(frozen=True)
class Unary(Node):
    sign: str
    operand: Node


@dataclass(frozen=True)
class Binary(Node):
    sign: str
    left: Node
    right: Node


@dataclass(frozen=True)
class Conditional(Node):
    condition: Node
    then: Node
    otherwise: Node


@dataclass(frozen=True)
class Cast(Node):
    words: tuple[str, ...]
    operand: Node


@dataclass(frozen=True)
class FunctionCall(Node):
    callee: Node
    arguments: tuple[Node, ...]


@dataclass(frozen=True)
class Index(Node):
    base: Node
    index: Node


@dataclass(frozen=True)
class Member(Node):
    base: Node
    sign: str
    name: str


@dataclass(frozen=True)
class Assign(Node):
    """`x++` and `++x` are read as `x += 1`; their own value is never tracked."""

    sign: str
    target: Node
    value: Node


def _children(node: Node) -> list[Node]:
    fields = (*vars(node).values(), *getattr(node, "arguments", ()))
    return [field for field in fields if isinstance(field, Node)]


def parse_expression(text: str, role: Role) -> Node:
    """Returns the tree. The left operand of a `Binary` counts as no deeper than the node itself."""
    parser = _ExpressionParser(text, tokenize(text), role)
    root = parser.expression(0)
    if parser.peek():
        raise parser.error(f"unexpected '{parser.peek()}'")
    stack = [(root, 0)]
    while stack:
        node, depth = stack.pop()
        if depth > MAX_DEPTH:
            raise ParseError(_TOO_DEEP, text, node.start)
        spine = node.left if isinstance(node, Binary) else None
        stack += [(child, depth + (child is not spine)) for child in _children(node)]
    return root


class _ExpressionParser:
    def __init__(self, text: str, tokens: Sequence[Token], role: Role) -> None:
        self._text, self._tokens, self._role = text, tokens, role
        self._next = self._depth = 0

    def peek(self, ahead: int = 0) -> str:
        index = self._next + ahead
        return self._tokens[index].text if index < len(self._tokens) else ""

    def error(self, cause: str) -> ParseError:
        if self.peek():
            return ParseError(cause, self._text, self._tokens[self._next].start)
        return ParseError(cause, self._text, self._tokens[-1].end if self._tokens else 0)

    def _take(self, expected: str | None = None) -> Token:
        if not self.peek() or expected not in (None, self.peek()):
            raise self.error(f"expected '{expected}'" if expected else "expected an operand")
        self._next += 1
        return self._tokens[self._next - 1]

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self.error(_TOO_DEEP)

    def _bracketed(self) -> Sequence[Token]:
        """Skips a bracket and all up to its partner, and returns what was between them."""
        first, last = self._next, closer(self._tokens, self._next)
        if last is None:
            raise self.error(f"'{self.peek()}' is not closed")
        self._next = last + 1
        return self._tokens[first + 1 : last]

    @property
    def _end(self) -> int:
        return self._tokens[self._next - 1].end

    def expression(self, level: int) -> Node:
        depth = self._depth
        left = self._prefixed()
        while True:
            sign = self.peek()
            binding = PRECEDENCE.get("=" if sign in ASSIGNMENTS or sign == "?" else sign, -1)
            if binding < level:
                self._depth = depth
                return left
            self._depth = depth + 1
            self._take()
            if sign == "?":
                then = self.expression(0)
                self._take(":")
                right = self.expression(binding)
                left = Conditional(left.start, right.end, left, then, right)
            elif sign in ASSIGNMENTS:
                right = self.expression(binding)
                left = Assign(left.start, right.end, sign, left, right)
            else:
                right = self.expression(binding + 1)
                left = Binary(left.start, right.end, sign, left, right)

    def _prefixed(self) -> Node:
        self._descend()
        sign = self.peek()
        if sign in ("+", "-", "!", "~", "*", "&", "++", "--"):
            token, operand = self._take(), self._prefixed()
            if sign in ("++", "--"):
                return _stepped(token.start, operand.end, token, operand)
            return Unary(token.start, operand.end, sign, operand)
        if sign == "(" and self._is_cast():
            start = self._tokens[self._next].start
            words = _words(self._bracketed())
            operand = self._prefixed()
            return Cast(start, operand.end, words, operand)
        return self._suffixed(self._primary())

    def _is_cast(self) -> bool:
        last = closer(self._tokens, self._next)
        if last is None or last == self._next + 1:
            return False
        inner = self._tokens[self._next + 1 : last]
        if any(t.kind != "name" and t.text not in ("::", "*", "&") for t in inner):
            return False
        words = _words(inner)
        role = "type" if words[0] in TYPE_WORDS else self._role(words[0])
        if role is not None:
            return role == "type"
        after = self._tokens[last + 1] if last + 1 < len(self._tokens) else None
        if words[-1] in ("*", "&") or (after and after.kind != "sign"):
            return True
        if after and len(words) == 1 and after.text in ("(", "-", "+", "*", "&", "~", "!"):
            raise self.error(f"'{words[0]}' may be a type or a value")
        return False

    def _primary(self) -> Node:
        if self.peek() == "{":
            start = self._tokens[self._next].start
            self._bracketed()
            return Raw(start, self._end)
        token = self._take()
        if token.text == "(":
            inner = self.expression(0)
            return Group(token.start, self._take(")").end, inner)
        if token.kind == "number":
            return Number(token.start, token.end, token.text)
        if token.kind == "string":
            while self.peek() and self._tokens[self._next].kind == "string":
                self._take()
            return Raw(token.start, self._end)
        if token.text in _UNEVALUATED and self.peek() == "(":
            words = _words(self._bracketed())
            return Unevaluated(token.start, self._end, token.text, words)
        self._next -= 1
        if token.kind == "directive" or token.text in (*_NOT_READ, *_UNEVALUATED):
            raise self.error(f"'{token.text.strip()}' is not read")
        if token.kind == "sign" and token.text != "::":
            raise self.error(f"expected an operand, not '{token.text}'")
        return self._named(token.start)

    def _named(self, start: int) -> Node:
        name = self._take().text
        while name.endswith("::") or self.peek() == "::":
            name += self._take().text
        if name in _CASTS:
            words = _words(self._template_arguments())
        elif name in TYPE_WORDS or (self._role(name) == "type" and self.peek() == "("):
            words = (name,)
        elif self._role(name) != "value" and self._template_arguments():
            while self.peek() == "::":
                self._take(), self._take()
            return Raw(start, self._end)
        else:
            return Name(start, self._end, name)
        self._take("(")
        operands = self._arguments()
        if len(operands) == 1:
            return Cast(start, self._end, words, operands[0])
        return FunctionCall(start, self._end, Raw(start, start), operands)

    def _template_arguments(self) -> Sequence[Token]:
        """Skips `<...>` where a call or `::` follows, and returns what was inside."""
        depth = 0
        for index in range(self._next, len(self._tokens) if self.peek() == "<" else 0):
            text = self._tokens[index].text
            depth += {"<": 1, ">": -1, ">>": -2}.get(text, 0)
            if text in ("&&", "||", "?", "(", ")", "[", "]"):
                break
            if depth <= 0:
                if self.peek(index + 1 - self._next) not in ("(", "::"):
                    break
                inner, self._next = self._tokens[self._next + 1 : index], index + 1
                return inner
        return ()

    def _arguments(self) -> tuple[Node, ...]:
        arguments: list[Node] = []
        while self.peek() != ")":
            if arguments:
                self._take(",")
            arguments.append(self.expression(PRECEDENCE["="]))
        self._take()
        return tuple(arguments)

    def _suffixed(self, node: Node) -> Node:
        while self.peek() in ("(", "[", ".", "->", "++", "--"):
            token = self._take()
            if token.text == "(":
                arguments = self._arguments()
                node = FunctionCall(node.start, self._end, node, arguments)
            elif token.text == "[":
                index = self.expression(0)
                node = Index(node.start, self._take("]").end, node, index)
            elif token.text in ("++", "--"):
                node = _stepped(node.start, token.end, token, node)
            else:
                member = self._take()
                if member.kind != "name" or member.text in _NOT_READ:
                    raise ParseError("expected a member's name", self._text, member.start)
                node = Member(node.start, member.end, node, token.text, member.text)
        return node


def _stepped(start: int, end: int, sign: Token, target: Node) -> Assign:
    return Assign(start, end, sign.text[0] + "=", target, Number(sign.start, sign.start, "1"))


def _words(tokens: Sequence[Token]) -> tuple[str, ...]:
    """The tokens' texts, with each qualified name as one word."""
    return tuple(" ".join(t.text for t in tokens).replace(" :: ", "::").split())
