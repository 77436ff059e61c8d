"""Prints a lowered kernel: the author's text and comments, around new integer code."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from egraph_simp.cuda_files.folding import WIDTH, folded, likeness
from egraph_simp.cuda_files.rewriting.liveness import is_written_out, maybe_unused, overwritten
from egraph_simp.cuda_files.rewriting.lowering import Lowered
from egraph_simp.cuda_files.rewriting.naming import better_signed
from egraph_simp.frontend.program import (
    Assignment,
    Braces,
    Branch,
    Hole,
    Reading,
    Remark,
    Repeat,
    Text,
    Verbatim,
)
from egraph_simp.ir.statements import Block, Lazy, Let, Opaque, Statement
from egraph_simp.ir.structure import defines, regions, statements, values
from egraph_simp.ir.variables import definitions
from egraph_simp.lowering.machine.environment import Unfit
from egraph_simp.lowering.text.code import Code
from egraph_simp.lowering.text.dialects import Dialect
from egraph_simp.lowering.text.expression import TooLong, spell
from egraph_simp.terms.c_precedence import PRECEDENCE, PREFIX
from egraph_simp.terms.c_types import INT, UNSIGNED
from egraph_simp.terms.expr import FALSE, TRUE, Expr, variables_of

_COMPOUND = ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>")
_MAX_COMMENT = 40
_MAX_LINE = 20_000  # A term that cannot be named may grow exponentially as text.


@dataclass(frozen=True)
class Layout:
    margin: str  # This indents the function itself.
    step: str
    claim: Callable[[str], str]  # It gives a name that nothing else has.
    unrolls: bool
    dialect: Dialect
    written: Mapping[tuple[str, ...], str]  # Code with this `likeness` gets the author's text.
    shift: str  # A copy of the body is indented by this much more, and goes without comments.


def in_hole(code: Code, hole: Hole, dialect: Dialect) -> str:
    """Gives the code the cast and the brackets that its place needs."""
    code = dialect.cast(code, hole.type) if hole.keeps_type else code
    # Against `a -` or `a +`, a sign of our own would make `--`.
    is_signed = hole.precedence > 1 and code.text[0] == "-"
    return f"({code.text})" if is_signed else code.at(hole.precedence)


class BodyPrinter:
    def __init__(self, lowered: Lowered, layout: Layout) -> None:
        self._lowered, self._layout, self._glossary = lowered, layout, lowered.glossary
        self._overwritten, self._expand = overwritten(lowered.body), definitions(lowered.body)
        self._maybe_unused = maybe_unused(lowered.body)
        self._lines = [""]
        self._is_open = True  # The last line may take a comment, or another statement.
        self._held: dict[Expr, Code] = {}  # These values have a name, and are keyed by meaning.
        self._signed = better_signed(lowered.body)
        self._comments: dict[str, str] = {}
        self._inlined: dict[Expr, Expr] = {}
        self.leaves: dict[Expr, Code] = {
            new: Code(layout.claim(new.value), self._glossary.builder.type_of(new))
            for new in lowered.from_host
        }

    def body(self, premises: Sequence[str]) -> str:
        """Returns what stands between the function's braces."""
        for premise in premises:
            self._line(1, premise)
            self._is_open = False
        self._block(self._lowered.body, 1)
        return "\n".join([*self._lines, self._layout.margin])

    def _line(self, depth: int, text: str) -> None:
        self._lines.append(self._layout.margin + self._layout.step * depth + text)
        self._is_open = True

    def _block(self, body: Block, depth: int) -> None:
        last = None
        for statement in body:
            if isinstance(statement.origin, Text) and not isinstance(statement, Let):
                last = next(iter(statement.origin.only_for or ()), None)
            match statement, statement.origin:
                case Let() as let, _:
                    self._let(let, depth)
                case _, Reading():
                    self._reading(statement, depth)
                case _, Remark(text=text) if self._layout.shift and "#" not in text:
                    pass
                case _, Remark(text=text, about=about):
                    if about is not None and about is not last:
                        # The variable has dissolved. A value that takes its name takes this too.
                        self._comments[about.name], text = (
                            text.partition("\n")[0].rstrip(),
                            text[text.find("\n") :],
                        )
                    self._remark(text, depth)
                case Opaque(parts=()), Verbatim():
                    pass  # It stands in front of this copy.
                case _, Branch():
                    self._branch(statement, depth)
                case _, Braces(is_for=True):
                    self._for(regions(statement)[0].body, depth)
                case _, Braces():
                    self._braced("", regions(statement)[0].body, depth)
                case _, Repeat():
                    self._loop(statement, "", depth)
                case _, Text(shares_line=shares_line) as origin:
                    text = self._text(statement) + ";" * (not isinstance(origin, Verbatim))
                    if not self._maybe_unused.isdisjoint(origin.declares):
                        text = f"[[maybe_unused]] {text}"
                    if text.startswith("#") and not text.startswith("#pragma"):
                        self._lines.append(text)
                        self._is_open = False
                    elif shares_line and self._is_open and self._lines[-1].endswith(";"):
                        self._lines[-1] += f" {text}"
                    else:
                        is_verbatim = isinstance(origin, Verbatim)
                        self._line(
                            depth, self._shifted(text) if is_verbatim else self._folded(text, depth)
                        )

    def _folded(self, text: str, depth: int) -> str:
        margin, code = self._layout.margin + self._layout.step * depth, text.removesuffix(" {")
        if (own := self._layout.written.get(likeness(code))) is not None:
            return own.replace("\n", f"\n{margin}") + text[len(code) :]
        return folded(text, margin, self._layout.step)

    def _shifted(self, text: str) -> str:
        """Within a string or a continued line, blanks would count."""
        is_plain = "\\" not in text and 'R"' not in text
        return re.sub(r"\n(?=[ \t]+[^#\s])", f"\n{self._layout.shift}", text) if is_plain else text

    def _remark(self, text: str, depth: int) -> None:
        first, *rest = [line.rstrip("\r") for line in text.split("\n")]
        if first.strip() and self._is_open:
            self._lines[-1] += first.rstrip(" \t") if not rest else first
        elif first.strip():
            self._line(depth, first.lstrip())
        if rest and not rest[-1].strip():
            rest.pop()
        margin = self._layout.margin + self._layout.step * depth
        if "/*" not in text and "\\" not in text:
            rest = [margin + line.lstrip() if line.lstrip()[:2] == "//" else line for line in rest]
        last = self._lines[-1].strip()
        is_idle = rest and not rest[0].strip() and (not last or last.endswith("{"))
        self._lines += rest[1:] if is_idle else rest
        self._is_open = False

    def _code(self, term: Expr) -> Code:
        try:
            return spell(term, self.leaves, self._layout.dialect, max_length=_MAX_LINE)
        except TooLong:
            raise Unfit(term) from None

    def _let(self, let: Let, depth: int | None) -> None:
        """Without a depth there is no room for a declaration, as in the head of a loop."""
        value, meaning = let.value, self._expand(let.value)
        if is_written_out(let, has_room=depth is not None):
            self._inlined[let.var] = value
            if value.op.symbol != "offset":
                self.leaves[let.var] = self._code(value)
            return
        assert depth is not None
        code = self._code(value)
        name, cast = (
            self._layout.claim(self._glossary.labels.get(meaning, "t")),
            self._layout.dialect.cast,
        )
        kind = INT if code.type is UNSIGNED and let.var in self._signed else code.type
        line = self._folded(
            f"const {kind.name} {name} = {cast(code, kind).converted(kind)};", depth
        )
        comment = self._comments.pop(name, "")
        if not comment and (operands := self._glossary.quotient(meaning)):
            comment = f"  // {' / '.join(map(self._outline, operands))}"
            if len((self._layout.step * depth + line + comment).expandtabs(4)) > WIDTH:
                self._line(depth, comment.lstrip())
                comment = ""
        self._line(depth, line + comment)
        self._is_open = not comment
        self.leaves[let.var] = self._held[meaning] = cast(Code(name, kind), code.type)

    def _outline(self, meaning: Expr) -> str:
        """Spells the term for a comment, in the names that are there and without its casts."""
        types = self._glossary.builder.types
        readings = [(a, self._glossary.readings.get(a)) for a in variables_of([meaning])]
        unread = {atom: Code(read.variable.name, types[atom]) for atom, read in readings if read}
        text = spell(meaning, ChainMap(self._held, self.leaves, unread), self._layout.dialect).at(
            PREFIX
        )
        text = re.sub(r"\((?:int|unsigned|(?:unsigned )?long long)\)|(?<=\d)u\b", "", text)
        return text if len(text) < _MAX_COMMENT else "(...)"

    def _reading(self, statement: Statement, depth: int | None) -> None:
        assert isinstance(statement.origin, Reading)
        (atom,), name = defines(statement), statement.origin.variable.name
        self.leaves[atom] = code = Code(name, self._glossary.builder.types[atom])
        if atom in self._overwritten:
            if depth is None:
                raise Unfit(atom)
            self.leaves[atom] = Code(self._layout.claim(f"{name.replace('.', '_')}_old"), code.type)
            self._line(depth, f"const {code.type.name} {self.leaves[atom].text} = {name};")

    def _hole(self, hole: Hole, term: Expr) -> str:
        term = self._inlined.get(term, term)
        if term.op.symbol == "offset":
            base, offset = map(self._code, term.args)
            return f"({hole.base} + {base.at(PRECEDENCE['*'])})[{offset.text}]"
        code = self._code(term)
        if hole.base:
            return f"{hole.base}[{code.text}]"
        return in_hole(code, hole, self._layout.dialect)

    def _text(self, statement: Statement) -> str:
        assert isinstance(statement, Opaque) and isinstance(statement.origin, Text)
        if isinstance(statement.origin, Assignment):
            return self._assignment(statement.origin, values(statement)[0])
        holes, text = iter(zip(statement.origin.holes, values(statement), strict=True)), ""
        for part in statement.parts:
            new = self._hole(*next(holes)) if isinstance(part, Expr | Lazy) else part
            if isinstance(new, str) and new:
                is_fused = text[-1:].isidentifier() and new[0].isalnum()
                text += " " * is_fused + new
        return text

    def _assignment(self, origin: Assignment, term: Expr) -> str:
        target, term = origin.target, self._inlined.get(term, term)
        kind = self._lowered.narrowed.get(target, target.type)
        assert kind is not None
        if origin.specifiers is not None:
            is_respelt = target in self._lowered.narrowed or "auto" in origin.specifiers.split()
            specifiers = "const " * target.is_const + kind.name if is_respelt else origin.specifiers
            return f"{specifiers} {target.name} = {self._code(term).converted(kind)}"
        code = self._code(term)
        text = code.converted(kind)
        operands = (code.uncast if code.uncast and code.uncast.text == text else code).operands
        if operands and operands[1] in _COMPOUND:
            own, sign, other = operands
            if sign in "+*" and other == target.name:
                own, other = other, own
            if own == target.name:
                is_step = sign in "+-" and other == "1"
                return f"{sign * 2}{own}" if is_step else f"{own} {sign}= {other}"
        return f"{target.name} = {text}"

    def _braced(self, head: str, body: Block, depth: int, continues: bool = False) -> None:
        opening = self._folded(f"{head} {{".lstrip(), depth)
        if continues:
            self._lines[-1] += f" {opening}"
            self._is_open = True
        else:
            self._line(depth, opening)
        self._block(body, depth + 1)
        self._line(depth, "}")

    def _branch(self, statement: Statement, depth: int, continues: bool = False) -> None:
        assert isinstance(statement.origin, Branch)
        then, otherwise = (region.body for region in regions(statement))
        verdict = values(statement)[:1] if statement.origin.only_for == () else []
        if verdict and not continues and (verdict[0] is TRUE or verdict[0] is FALSE):
            if self._shown(taken := then if verdict[0] is TRUE else otherwise):
                self._braced("", taken, depth)
            return
        head = f"{'else ' * continues}{statement.origin.keyword} ({self._text(statement)})"
        shown, rest = self._shown(then), self._shown(otherwise)
        is_simple = len(shown) == 1 and type(shown[0].origin) in (Text, Assignment)
        if is_simple and not (rest or continues or statement.origin.is_braced):
            line = f"{head} {self._inline(then)};"
            if "\n" not in line and len((self._layout.step * depth + line).expandtabs(4)) <= WIDTH:
                self._line(depth, line)
                return
        self._braced(head, then, depth, continues)
        if len(rest) == 1 and isinstance(rest[0].origin, Branch):
            self._inline(otherwise[: otherwise.index(rest[0])])
            self._branch(rest[0], depth, continues=True)
        elif rest:
            self._braced("else", otherwise, depth, continues=True)

    def _shown(self, body: Block) -> list[Statement]:
        return [
            s
            for s in body
            if not isinstance(s.origin, Reading) or defines(s)[0] in self._overwritten
        ]

    def _inline(self, body: Sequence[Statement]) -> str:
        """Returns the statements as one expression."""
        texts = []
        for statement in body:
            if isinstance(statement, Let):
                self._let(statement, None)
            elif isinstance(statement.origin, Reading):
                self._reading(statement, None)
            else:
                texts.append(self._text(statement))
        return ", ".join(texts)

    def _for(self, body: Block, depth: int) -> None:
        """The initialisation goes into the head of the loop, unless what is between needs it."""
        is_nest = bool(body) and isinstance(body[-1].origin, Braces)
        if is_nest and not any(isinstance(s.origin, Text) for s in body):
            self._block(body, depth)
            return
        if not body or not isinstance(body[-1].origin, Repeat):
            self._braced("", body, depth)
            return
        *before, loop = body
        texts = [s for s in before if isinstance(s.origin, Text)]
        own = [s for s in texts if not _is_ours(s)] or [s for s in texts[-1:] if not regions(s)]
        at = before.index(own[0]) if own else len(before)
        read = [s for s in before[at:] if isinstance(s.origin, Reading)]
        between = [s for s in before[at + 1 :] if s not in read]
        needed = set(
            variables_of([value for s in statements(tuple(between)) for value in values(s)])
        )
        needed |= self._overwritten
        if len(own) > 1 or any(defines(s)[0] in needed for s in read):
            self._braced("", body, depth)
            return
        self._block((*before[:at], *read, *between), depth)
        self._loop(loop, self._text(own[0]) if own else "", depth)

    def _loop(self, statement: Statement, first: str, depth: int) -> None:
        origin = statement.origin
        assert isinstance(origin, Repeat)
        test, body, update = (region.body for region in regions(statement))
        condition, step = self._inline(test), self._inline(update)
        is_innermost = not any(isinstance(s.origin, Repeat) for s in statements(body))
        asked = ("#pragma unroll 4",) if self._layout.unrolls and is_innermost else ()
        for pragma in origin.pragmas or asked:
            self._line(depth, pragma)
        if origin.keyword == "do":
            self._braced("do", body, depth)
            self._lines[-1] += f" while ({condition});"
        elif origin.keyword == "while":
            self._braced(f"while ({condition})", body, depth)
        else:
            self._braced(f"for ({first}; {condition}; {step})", body, depth)


def _is_ours(statement: Statement) -> bool:
    """A branch before a loop sets the steps of counters, since the head has no room for one."""
    if isinstance(statement.origin, Branch):
        return True
    return isinstance(statement.origin, Assignment) and statement.origin.target.position < 0
