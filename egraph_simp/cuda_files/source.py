"""Finds the kernels of a CUDA file that can be rewritten, and splices new ones into its text."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from egraph_simp.cuda_files.edits import line_ending
from egraph_simp.cuda_files.excerpts import Excerpts, Piece
from egraph_simp.cuda_files.headers import compiles, library_includes, nvcc_cubin
from egraph_simp.cuda_files.launch_constants import launch_constants
from egraph_simp.cuda_files.rewriting.candidates import Candidate, Rewriter
from egraph_simp.cuda_files.rewriting.shortlist import Shortlist
from egraph_simp.cuda_files.rewriting.splicing import WrittenBody
from egraph_simp.errors import Error
from egraph_simp.frontend.parsing.file import spliced
from egraph_simp.frontend.parsing.layout import Unreadable
from egraph_simp.frontend.parsing.project import KernelDefinition, Project
from egraph_simp.frontend.program import Note
from egraph_simp.frontend.semantics.kernels import read_kernel
from egraph_simp.ir.passes.simplify import SimplifyOptions
from egraph_simp.terms.expr import Expr, variables_of

_ABOUT_OVERLOADS = re.compile("no matching|ambiguous|reference to __|undeclared identifier '__")
_FATAL = re.compile("file not found|nesting level exceeded")


@dataclass(frozen=True, eq=False)
class Subject:
    """A kernel where it stands in the source. Without a `shortlist` it stays as it is."""

    kernel: KernelDefinition
    line: int
    notes: tuple[Note, ...]
    piece: Piece | None = None
    shortlist: Shortlist | None = None
    obstacle: str = ""  # This is why it has no shortlist.

    @property
    def rewriter(self) -> Rewriter | None:
        """This one knows only what the source says."""
        return self.shortlist.plain if self.shortlist else None


class Source:
    """With `on_host`, kernels may gain parameters that the host computes.

    Only the `kernels` with these names are subjects, or all if that is None. Those that are
    `served` get multipliers from a later pass, so their divisions by parameters stay as they are.
    """

    def __init__(
        self,
        project: Project,
        facts: Sequence[Expr],
        settings: SimplifyOptions,
        on_host: bool,
        kernels: Collection[str] | None = None,
        served: Collection[str] = (),
    ) -> None:
        self.project, self.text = project, project.text
        self._excerpts = Excerpts(project)
        self._doubts = dict(self._tolerated_errors())
        every = project.kernels()
        self.subjects = [
            self._subject(kernel, facts, settings, on_host, kernel.name in served)
            for kernel in every
            if kernels is None or kernel.name in kernels
        ]
        reads = [subject.rewriter.read for subject in self.subjects if subject.rewriter]
        for fact in facts if len(reads) == len(every) else ():
            if not any(read.concerns(fact) for read in reads):
                names = " and ".join(sorted(v.value for v in variables_of([fact])))
                raise Error(
                    f"{fact} fits no kernel: none has an integer parameter for {names},"
                    " or its address or a reference to it is taken"
                )

    @cached_property
    def includes(self) -> str:
        """The file and its headers include these libraries of CUDA's, which NVRTC accepts."""
        return library_includes("\n".join(self.project.sources.unit.texts.values()))

    def _tolerated_errors(self) -> Iterator[tuple[Piece, str]]:
        """Yields the declarations that a quirk of clang's touches, and raises any other error.

        An error is a quirk if it lies in a system header, or if NVIDIA's compiler accepts the code.
        """
        accepted: set[Piece] = set()
        for found in self.project.errors:
            error = self.project.error(found)
            pieces = [self._excerpts.piece_at(*place) for place in found.places]
            if _FATAL.search(found.message) or not (found.is_system or pieces[0]):
                raise error
            if not found.is_system and (own := pieces[0]) and own not in accepted:
                is_doubtful = _ABOUT_OVERLOADS.search(found.message)
                if not ((is_doubtful and self._suits_nvcc) or self._suits_nvrtc(own)):
                    raise error
                accepted.add(own)
            # The notes of an error name the overloads that it tried, which are not at fault.
            touched = pieces if found.is_system else pieces[:1]
            yield from ((piece, str(error).partition("\n")[0]) for piece in touched if piece)

    @cached_property
    def _suits_nvcc(self) -> bool:
        return nvcc_cubin(self.project) is not None

    def _suits_nvrtc(self, piece: Piece) -> bool:
        text = self._excerpts.of(piece).around(piece.text)
        return compiles(text) or (bool(self.includes) and compiles(self.includes + text))

    def _subject(
        self,
        kernel: KernelDefinition,
        facts: Sequence[Expr],
        settings: SimplifyOptions,
        on_host: bool,
        is_served: bool,
    ) -> Subject:
        place = kernel.original.extent
        line = self.project.sources.main.line(place.start)
        piece = self._excerpts.piece_at(place.file, kernel.original.position)
        try:
            needed = self._excerpts.of(piece).pieces if piece and self._doubts else ()
            if causes := sorted(self._doubts[own] for own in needed if own in self._doubts):
                raise Unreadable(f"clang cannot follow it: {causes[0]}")
            read = read_kernel(kernel, (), self.project.name)
        except Unreadable as cause:
            return Subject(
                kernel, line, (Note(line, f"left alone: {cause}"),), piece, obstacle=str(cause)
            )
        written = WrittenBody(kernel, self.text)
        on_host = on_host and kernel.can_gain_parameters
        shortlist = Shortlist(
            Rewriter(kernel, written, read, settings, on_host, is_served),
            [fact for fact in facts if read.concerns(fact)],
            self.project.name,
            partial(launch_constants, kernel),
        )
        return Subject(kernel, line, (*read.notes, *shortlist.notes), piece, shortlist)

    def alone(
        self, subject: Subject, candidate: Candidate | None, signature_only: bool = False
    ) -> str:
        """Returns source of this one kernel, which compiles without the file's host code."""
        assert subject.piece is not None
        edits = self._edits(subject, candidate)[: 2 - signature_only] if candidate else []
        text = spliced(self.text, edits, *subject.piece.extent[1:])
        # A rewriting may spell a type with this name, which the prelude then has to declare.
        use = [*subject.kernel.instances, "int64_t" if "int64_t" in text else ""]
        return self._excerpts.of(subject.piece, " ".join(use)).around(text)

    def edited(self, chosen: Iterable[tuple[Subject, Candidate]]) -> str:
        edits = [edit for subject, candidate in chosen for edit in self._edits(subject, candidate)]
        return spliced(self.text, edits)

    def _edits(self, subject: Subject, candidate: Candidate) -> list[tuple[int, int, str]]:
        """Returns the edits to the parameters, to the body, and after the kernel."""
        kernel, host = subject.kernel.original, candidate.multipliers
        assert kernel.body is not None
        last = kernel.parameters[-1].extent.end if kernel.parameters else kernel.position
        return [
            (last, last, host.declarations if host else ""),
            (kernel.body.start + 1, kernel.body.end - 1, candidate.body),
            (
                kernel.body.end,
                kernel.body.end,
                host.helper.replace("\n", line_ending(self.text)) if host else "",
            ),
        ]
