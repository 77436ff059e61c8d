"""Puts new text into the body of a kernel as its author wrote it, with its macros and line ends."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from egraph_simp.cuda_files.rewriting.folding import WIDTH, folded, likeness
from egraph_simp.cuda_files.rewriting.unused import Replacement
from egraph_simp.frontend.parsing.layout import head_end, laid_out
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tokens import directive
from egraph_simp.frontend.semantics.premises import COPY_COMMENT

_HEADED, _SIMPLE = ("IfStmt", "ForStmt", "WhileStmt"), ("ExprStmt", "DeclStmt", "ReturnStmt")
_REST_OF_LINE = re.compile(r"[ \t]*(?://[^\r\n\\]*)?(?=\r?\n)")


class WrittenBody:
    """`text` is the user's file. Edits give what then stands between the braces."""

    def __init__(self, kernel: KernelDefinition, text: str, newline: str) -> None:
        body = kernel.original.body
        assert body is not None
        self._kernel, self._text, self._newline = kernel, text, newline
        self._start, self._end = body.start + 1, body.end - 1
        self.margin = _indentation(text, self._end) or ""
        firsts = (_indentation(text, part.start) for part in body.parts)
        first = next((own for own in firsts if own), "")
        self.step = first.removeprefix(self.margin) or "    "

    def portable(self, code: str) -> str:
        """`long` has 32 bits on Windows, so it is spelt only if the author does that too."""
        kernel = self._kernel
        own = kernel.file.text[kernel.entity.extent.start : kernel.entity.extent.end]
        if re.search(r"\blong\b", own.replace("long long", "")):
            return code
        code = re.sub(r"(?<=[(<])unsigned long(?=[)>])", "size_t", code)
        is_declared = any(
            "int64_t" in text for text in kernel.configuration.sources.unit.texts.values()
        )
        return re.sub(r"(?<=[(<])long(?=[)>])", "int64_t", code) if is_declared else code

    @cached_property
    def statements(self) -> dict[tuple[str, ...], str]:
        """The author's text for each simple statement and each head, by its `likeness`."""
        kernel, file, found = self._kernel, self._kernel.file, {}
        if any(directive(token)[0] in ("define", "undef") for token in file.within(kernel.body)):
            return {}
        for node in laid_out(kernel).walk():
            end = head_end(file, node) if node.kind in _HEADED else node.end
            if node.kind in (*_HEADED, *_SIMPLE) and (span := kernel.as_written(node.start, end)):
                text, margin = self._text[slice(*span)], _indentation(self._text, span[0])
                if "\\" not in text and 'R"' not in text:
                    text = text.replace("\r\n", "\n").replace(f"\n{margin or ''}", "\n")
                    found[likeness(file.text[node.start : end])] = text
        return found

    def replaced(self, text: str) -> str:
        return text.replace("\r\n", "\n").replace("\n", self._newline)

    def edited(self, premises: Sequence[str], replacements: Sequence[Replacement]) -> str:
        done = self._line_end(self._start) if premises else self._start
        lines = "".join(f"\n{self.margin}{self.step}{premise}" for premise in premises)
        pieces = [self._text[self._start : done], self.replaced(lines)]
        for replacement in replacements:
            span = self._kernel.as_written(replacement.start, replacement.end)
            assert span is not None
            start, end = span if replacement.text else self._widened(*span)
            new = self._fitted(self.portable(replacement.text), start)
            pieces += [self._text[done:start], self.replaced(new)]
            done = end
        return "".join([*pieces, self._text[done : self._end]])

    def guard(self, tests: Sequence[str]) -> str:
        """Returns the condition, in lines that fit."""
        margin, lines = self.margin + self.step + " " * len("if ("), [""]
        for test in tests:
            is_full = len(f"{margin}{lines[-1]} && {test}) {{".expandtabs(4)) > WIDTH
            if lines[-1] and is_full:
                lines[-1:] = [f"{lines[-1]} &&", test]
            else:
                lines[-1] += f" && {test}" if lines[-1] else test
        return self.replaced(f"\n{margin}".join(lines))

    def guarded(self, after: int, guard: str, copy: str, otherwise: str | None = None) -> str:
        """The copy comes `after` an offset of the text with its macros written out.

        It ends with its margin. The rest of the body follows it, unless `otherwise` is given.
        """
        span = self._kernel.as_written(self._kernel.body.start, after)
        assert span is not None
        at, margin = self._line_end(span[1]), self.margin + self.step
        new = self.replaced(
            f"\n{margin}{COPY_COMMENT}\n{margin}if ({guard}) {{{copy}{self.step}return;\n{margin}}}"
        )
        rest = self._text[at : self._end] if otherwise is None else otherwise
        if rest.partition("\n")[0].strip():
            rest = self.replaced(f"\n{margin}") + rest.lstrip(" ")
        return self._text[self._start : at] + new + rest

    def _line_end(self, offset: int) -> int:
        """Returns the end of the line if only a comment is left on it, and else the offset."""
        rest = _REST_OF_LINE.match(self._text, offset)
        return rest.end() if rest else offset

    def _widened(self, start: int, end: int) -> tuple[int, int]:
        """A statement that is removed takes its line along, if it has one to itself."""
        margin, text = _indentation(self._text, start), self._text
        if text[end - 1] != ";":
            return start, end
        if margin is None or not _REST_OF_LINE.match(text, end):
            return start, end + (text[end] == " ")
        return start - len(margin), text.index("\n", end) + 1

    def _fitted(self, text: str, start: int) -> str:
        line = self._text[self._text.rfind("\n", 0, start) + 1 : start]
        margin = line[: len(line) - len(line.lstrip())]
        return " " * bool(text and re.match(r"\w", line[-1:])) + folded(text, margin, self.step)


def _indentation(text: str, offset: int) -> str | None:
    before = text[text.rfind("\n", 0, offset) + 1 : offset]
    return None if before.strip() else before
