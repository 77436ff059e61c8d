"""Parses maps, in MLIR's spelling and in each that XLA has printed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from egraph_simp.errors import Error, ParseError
from egraph_simp.interop.maps import finder
from egraph_simp.interop.maps.dialect import Constraint, MapDialect, non_affine
from egraph_simp.interop.maps.parts import EMPTY, UNDEFINED, MapParts
from egraph_simp.interop.rewriting import shortened
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, const, make, substitute, variable
from egraph_simp.terms.ops import Op
from egraph_simp.terms.size import check_texts
from egraph_simp.terms.types import INT

_TOKEN = re.compile(rf"{finder.ALIAS}|\w+|->|\S")
_STRING = re.compile(r'"([^"]*)"')
_STRINGS = re.compile(rf"{_STRING.pattern}(?:\s*{_STRING.pattern})*")
_ESCAPED_BLANK = re.compile(r"\\(?:[nt]|0[9AaDd])")
_NUMBER = re.compile(r"[0-9]{1,1000}|0x[0-9a-fA-F]{1,1000}")
_ATTRIBUTE = re.compile(finder.ATTRIBUTE)
_SUMS = {"+": ops.ADD, "-": ops.SUB}
_PRODUCTS = {
    "*": ops.MUL,
    "floordiv": ops.DIV,
    "/": ops.DIV,
    "ceildiv": ops.CEILDIV,
    "mod": ops.MOD,
}
_CALLS = {"min": ops.MIN, "max": ops.MAX}
_BRACKET, _SUM, _PRODUCT, _PREFIX = range(4)


def read_maps(text: str, source: str = "") -> Iterator[tuple[int, MapParts | ParseError]]:
    """Yields each map's offset in the text, and the map or the reason why it cannot be read."""
    code = finder.without_comments(text)
    spans, is_mlir = finder.spans(code)
    if is_mlir and not spans:
        raise ParseError("the module holds no affine_map or indexing_map", text, 0, source)
    for start, end in spans or [(0, 0)]:
        piece = code[start:end]
        try:
            check_texts([piece.replace('"', "")])
            found: MapParts | ParseError = _MapReader(text, source, piece, start).map()
        except ParseError as error:
            found = error.with_traceback(None)
        except Error as error:
            found = ParseError(str(error), text, start, source)
        yield start, found


def _tokens(piece: str) -> list[tuple[str, int]]:
    """Returns the tokens and their offsets. XLA joins adjacent strings, even within a word."""
    if not (run := _STRINGS.search(piece)):
        return _words(piece, 0, len(piece))
    piece = _ESCAPED_BLANK.sub(lambda match: " " * len(match[0]), piece)
    offsets = [i for part in _STRING.finditer(piece, *run.span()) for i in range(*part.span(1))]
    joined = "".join([piece[i] for i in offsets])
    inside = [(token, offsets[i]) for token, i in _words(joined, 0, len(joined))]
    return [*_words(piece, 0, run.start() + 1), *inside, *_words(piece, run.end() - 1, len(piece))]


def _words(text: str, start: int, end: int) -> list[tuple[str, int]]:
    return [(match[0], match.start()) for match in _TOKEN.finditer(text, start, end)]


class _MapReader:
    """Reads the one map of `piece`, which stands at `start` in `text`."""

    def __init__(self, text: str, source: str, piece: str, start: int) -> None:
        self._text, self._source, self._start = text, source, start
        self._tokens = [*_tokens(piece), ("", len(piece.rstrip()))]
        self._next = 0
        self._names: dict[str, Expr] = {}
        self._dialect = MapDialect()

    def peek(self, ahead: int = 0) -> str:
        at = self._next + ahead
        return self._tokens[at][0] if at < len(self._tokens) else ""

    def _error(self, cause: str, at: int | None = None) -> ParseError:
        _, offset = self._tokens[self._next if at is None else at]
        return ParseError(cause, self._text, self._start + offset, self._source)

    def _expected(self, wanted: str) -> ParseError:
        found = f"'{shortened(self.peek())}'" if self.peek() else "the end"
        return self._error(f"expected {wanted}, found {found}")

    def _take(self) -> str:
        self._next += 1
        return self.peek(-1)

    def _skip(self, token: str) -> bool:
        found = self.peek() == token
        self._next += found
        return found

    def _expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self._skip(token):
                raise self._expected(f"'{token}'")

    def map(self) -> MapParts:
        alias = opening = closing = ""
        if self.peek().startswith("#") and self.peek(1) == "=":
            alias = self._take()
            self._take()
        if _ATTRIBUTE.fullmatch(self.peek()):
            name = self._take()
            self._expect("<")
            quote = '"' * self._skip('"')
            opening, closing = f"{name}<{quote}", f"{quote}>"
        self._dialect = MapDialect(opening.startswith("affine_map"), alias, opening, closing)
        if self._skip("KNOWN"):
            self._expect("EMPTY")
            parts = MapParts(state=EMPTY)
        else:
            parts = MapParts(state=UNDEFINED) if self._skip("UNDEFINED") else self._body()
        self._expect(*closing)
        if self.peek():
            raise self._expected("the end of the map")
        return replace(parts, dialect=self._dialect)

    def _body(self) -> MapParts:
        start = self._next
        if self.peek() != "(":
            raise self._expected("a map, such as '(d0) -> (d0 mod 8), domain: d0 in [0, 99]'")
        dims, symbols, runtime = self._declared("()"), self._declared("[]"), self._declared("{}")
        self._expect("->", "(")
        results: list[Expr] = []
        while not self._skip(")"):
            if results and not self._skip(","):
                raise self._expected("an operator, ',' or ')'")
            results.append(self._expression())
        parts = MapParts(dims, symbols, runtime, tuple(results))
        has_domain = "domain" in (self.peek(), self.peek(1) if self.peek() == "," else "")
        if has_domain and not self._dialect.mlir:
            return self._domain(parts, start)
        if parts.variables and not self._dialect.mlir:
            if self._dialect.opening:
                raise self._expected("'domain'")
            # MLIR's C++ API prints maps without an attribute.
            self._dialect = replace(self._dialect, mlir=True)
        return self._as_mlir(parts, start) if self._dialect.mlir else parts

    def _as_mlir(self, parts: MapParts, start: int) -> MapParts:
        for at in range(start, self._next):
            token = self._tokens[at][0]
            if token in ("/", "{", *_CALLS) and token not in self._names:
                raise self._error(f"MLIR has no '{token}', and an XLA map needs a domain", at)
        # MLIR's moduli are positive already.
        results = substitute(
            parts.results, {}, lambda op, *a: a[0] if op is ops.ABS else make(op, *a)
        )
        parts = replace(parts, results=tuple(results))
        for node in non_affine(parts.dims, parts.results):
            cause = "only a constant or a symbol may be a factor or a divisor"
            raise self._error(f"{shortened(node)} is not affine: {cause}", start)
        return parts

    def _declared(self, brackets: str) -> tuple[Expr, ...]:
        found: list[Expr] = []
        if self._skip(brackets[0]):
            while not self._skip(brackets[1]):
                if found and not self._skip(","):
                    raise self._expected(f"',' or '{brackets[1]}'")
                name = self.peek()
                if name in self._names:
                    raise self._error(f"{name} is declared twice")
                if not name.isidentifier() or name in _PRODUCTS:
                    raise self._expected("a variable's name")
                try:
                    found.append(variable(name))
                except Error as error:
                    raise self._error(str(error)) from None
                self._names[self._take()] = found[-1]
        return tuple(found)

    def _domain(self, parts: MapParts, start: int) -> MapParts:
        self._dialect = replace(self._dialect, commas=self._skip(","))
        self._expect("domain", ":")
        bounds: dict[Expr, Constraint] = {}
        constraints: list[Constraint] = []
        while self.peek() not in ("", '"', ">"):
            if self.peek() == "is_simplified" and self.peek(1) == ":":
                self._next += 2
                if self.peek() not in ("true", "false"):
                    raise self._expected("'true' or 'false'")
                self._dialect = replace(self._dialect, is_simplified=self._take() == "true")
            elif self.peek() == "hlo" and self.peek(1) == ":":
                raise self._error(
                    "the source of a runtime variable is not read; keep its range alone"
                )
            else:
                entry = Constraint(self._expression(), *self._interval())
                if (
                    entry.expr.op is not ops.VAR
                    or bounds.setdefault(entry.expr, entry) is not entry
                ):
                    constraints.append(entry)
            self._skip(",")
        for var in parts.variables:
            if var not in bounds:
                raise self._error(f"the domain gives no range for {var.value}", start)
        if any(low > high for _, low, high in bounds.values()):
            return parts.emptied()
        image = {var: variable(var.value, INT, low, high) for var, low, high in bounds.values()}
        return replace(parts, constraints=tuple(constraints)).substituted(image)

    def _interval(self) -> tuple[int, int]:
        if not self._skip("in"):
            raise self._expected("an operator or 'in'")
        self._expect("[")
        low = -self._number() if self._skip("-") else self._number()
        self._expect(",")
        high = -self._number() if self._skip("-") else self._number()
        if self._skip(")"):
            self._dialect = replace(self._dialect, half_open=True)
            return low, high - 1
        self._expect("]")
        return low, high

    def _number(self) -> int:
        if not _NUMBER.fullmatch(self.peek()):
            raise self._expected("an integer")
        token = self._take()
        return int(token, 16 if "x" in token else 10)

    def _expression(self) -> Expr:
        """Parses by operator precedence, so that depth needs no recursion."""
        values: list[Expr] = []
        # An entry holds a precedence, an operator and a token's index. A call's bracket holds its
        # operator until the comma.
        pending: list[tuple[int, Op | None, int]] = []
        while True:
            at = self._next
            if self._skip("-"):
                pending.append((_PREFIX, ops.NEG, at))
                continue
            if self.peek() in _CALLS and self.peek(1) == "(" and self.peek() not in self._names:
                pending.append((_BRACKET, _CALLS[self._take()], at))
                self._take()
                continue
            if self._skip("("):
                pending.append((_BRACKET, None, at))
                continue
            values.append(self._leaf())
            while (token := self.peek()) not in _SUMS and token not in _PRODUCTS:
                self._reduce(values, pending, _SUM)
                if not pending:
                    return values.pop()
                _, function, at = pending.pop()
                if function:  # The second operand is read as if it were bracketed.
                    self._expect(",")
                    pending += [(_PREFIX + 1, function, at), (_BRACKET, None, at)]
                    break
                self._expect(")")
            else:
                level = _SUM if token in _SUMS else _PRODUCT
                self._reduce(values, pending, level)
                pending.append((level, _SUMS.get(token) or _PRODUCTS[token], self._next))
                if self._take() == "/":
                    self._dialect = replace(self._dialect, division="/")

    def _leaf(self) -> Expr:
        if self.peek() in self._names:
            return self._names[self._take()]
        if self.peek().isidentifier() and self.peek() not in _PRODUCTS:
            raise self._error(f"{self.peek()} is not a variable of this map")
        if not self.peek()[:1].isdigit():
            raise self._expected("an operand")
        return const(self._number())

    def _reduce(
        self, values: list[Expr], pending: list[tuple[int, Op | None, int]], level: int
    ) -> None:
        while pending and pending[-1][0] >= level:
            _, op, at = pending.pop()
            assert op is not None
            last = values.pop()
            if op is ops.NEG:
                values.append(-last)
                continue
            if op.defined and last is const(0):
                raise self._error("division by zero", at)
            if op is ops.MOD:  # The result is never negative, whatever the sign of the modulus.
                last = const(abs(last.value)) if last.op is ops.CONST else abs(last)
            values[-1] = make(op, values[-1], last)
