"""Finds the kernels of a CUDA file that can be rewritten, and splices new ones into its text."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from egraph_simp.cuda_files.rewriting.candidates import Candidate, Rewriter
from egraph_simp.errors import Error
from egraph_simp.frontend.program import Note
from egraph_simp.frontend.semantics.kernels import KernelDefinition, Read, read_kernel
from egraph_simp.frontend.semantics.statements import Unreadable
from egraph_simp.frontend.semantics.unit import kernels
from egraph_simp.frontend.syntax.checks import check_brackets, first_error, has_excuse
from egraph_simp.frontend.syntax.excerpts import Excerpt, Excerpts
from egraph_simp.frontend.syntax.instances import instance
from egraph_simp.frontend.syntax.outline import Declaration, outline
from egraph_simp.frontend.syntax.tree import File
from egraph_simp.ir.passes.simplify import SimplifyOptions
from egraph_simp.terms.expr import Expr, variables_of

MAX_CHARACTERS = 4_000_000
# A syntax error within one of these does not reach beyond it.
_WHOLE = ("function_definition", "class_specifier", "struct_specifier")


@dataclass(frozen=True, eq=False)
class Subject:
    """A kernel where it stands in the source. Without a `rewriter` it stays as it is."""

    kernel: KernelDefinition
    line: int
    notes: tuple[Note, ...]
    declaration: Declaration | None = None
    read: Read | None = None
    rewriter: Rewriter | None = None


class Source:
    """`compiles` says whether a compiler accepts some text on which the grammar has failed."""

    def __init__(
        self,
        text: str,
        name: str,
        facts: Sequence[Expr],
        settings: SimplifyOptions,
        on_host: bool,
        compiles: Callable[[str], bool],
    ) -> None:
        if len(text) > MAX_CHARACTERS:
            raise Error(
                f"{name or 'the source'} is over the limit of {MAX_CHARACTERS:,} characters"
            )
        self.file = file = File(text, name)
        check_brackets(file)
        self._declarations = outline(file)
        self._starts = [declaration.tree.start_byte for declaration in self._declarations]
        self._excerpts = Excerpts(file, self._declarations)
        self._newline = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
        self.notes = tuple(self._unparsed(compiles))
        self.subjects = [self._subject(k, facts, settings, on_host) for k in kernels(file)]
        used = {fact for subject in self.subjects if subject.read for fact in subject.read.facts}
        for fact in facts if all(subject.read for subject in self.subjects) else ():
            if fact not in used:
                names = " and ".join(sorted(v.value for v in variables_of([fact])))
                raise Error(
                    f"{fact} fits no kernel: none has an integer parameter for {names},"
                    " or its address or a reference to it is taken"
                )

    def _unparsed(self, compiles: Callable[[str], bool]) -> Iterable[Note]:
        file = self.file
        for declaration in (d for d in self._declarations if d.tree.has_error):
            error, tree = first_error(file, declaration.tree), declaration.tree
            text = file.source[declaration.start : declaration.end]
            words = {token.text for token in file.within(tree)}
            is_host_code = tree.type in _WHOLE and words.isdisjoint(("__global__", "__device__"))
            is_excused = is_host_code or has_excuse(file, tree)
            if not is_excused and not compiles(self._excerpt(declaration).around(text)):
                raise error
            if not is_host_code:
                yield Note(
                    error.line, "kept as written: the grammar cannot follow this declaration"
                )

    def _subject(
        self,
        kernel: KernelDefinition,
        facts: Sequence[Expr],
        settings: SimplifyOptions,
        on_host: bool,
    ) -> Subject:
        file, tree = self.file, kernel.definition
        line, index = file.line(tree.start_byte), bisect_right(self._starts, tree.start_byte)
        found = [d for d in self._declarations[max(index - 1, 0) : index] if d.tree == tree]
        declaration = found[0] if found else None
        try:
            if tree.has_error:
                raise Unreadable("it does not parse before preprocessing")
            edges = (kernel.parameters, kernel.body)
            if not declaration or not all(file.source_span(*edge.byte_range) for edge in edges):
                raise Unreadable("a macro defines it")
            read = read_kernel(file, kernel, facts)
        except Unreadable as cause:
            return Subject(kernel, line, (Note(line, f"left alone: {cause}"),), declaration)
        rewriter = Rewriter(file, kernel, read, settings, on_host)
        return Subject(kernel, line, read.notes, declaration, read, rewriter)

    def _excerpt(self, declaration: Declaration) -> Excerpt:
        return self._excerpts.of(declaration.start, declaration.end)

    def entry(self, subject: Subject) -> str:
        """Returns the kernel's name at file scope, with template arguments if it needs any."""
        kernel = subject.kernel
        return kernel.namespace + instance(self.file, kernel.name, kernel.template)

    def alone(
        self, subject: Subject, candidate: Candidate | None, signature_only: bool = False
    ) -> str:
        """Returns source of this one kernel, which compiles without the file's host code."""
        assert subject.declaration is not None
        edits = self._edits(subject, candidate)[: 2 - signature_only] if candidate else []
        text = self._spliced(edits, subject.declaration.start, subject.declaration.end)
        return self._excerpt(subject.declaration).around(text)

    def edited(self, chosen: Iterable[tuple[Subject, Candidate]]) -> str:
        edits = [edit for subject, candidate in chosen for edit in self._edits(subject, candidate)]
        return self._spliced(edits, 0, len(self.file.source))

    def _edits(self, subject: Subject, candidate: Candidate) -> list[tuple[int, int, str]]:
        """Returns the edits to the parameters, to the body, and after the kernel."""
        kernel, host = subject.kernel, candidate.multipliers
        head, body = (
            self.file.source_span(*t.byte_range) for t in (kernel.parameters, kernel.body)
        )
        assert head and body
        return [
            (head[1] - 1, head[1] - 1, host.declarations if host else ""),
            (body[0] + 1, body[1] - 1, candidate.body),
            (body[1], body[1], host.helper if host else ""),
        ]

    def _spliced(self, edits: Sequence[tuple[int, int, str]], start: int, end: int) -> str:
        source, pieces = self.file.source, []
        for first, last, text in edits:
            pieces += [source[start:first], text.replace("\r\n", "\n").replace("\n", self._newline)]
            start = last
        return "".join([*pieces, source[start:end]])
