"""Puts new text into the body of a kernel as its author wrote it, with its macros and line ends."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from egraph_simp.cuda_files.edits import Edit, applied, line_end, line_ending, margin, width
from egraph_simp.cuda_files.folding import WIDTH, folded, likeness
from egraph_simp.frontend.parsing.layout import head_end, laid_out
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tokens import directive
from egraph_simp.frontend.semantics.premises import COPY_COMMENT

_HEADED, _SIMPLE = ("IfStmt", "ForStmt", "WhileStmt"), ("ExprStmt", "DeclStmt", "ReturnStmt")


class WrittenBody:
    """`text` is the user's file. Edits give what then stands between the braces."""

    def __init__(self, kernel: KernelDefinition, text: str) -> None:
        body = kernel.original.body
        assert body is not None
        self._kernel, self._text, self._newline = kernel, text, line_ending(text)
        self._start, self._end = body.start + 1, body.end - 1
        self.margin = _indentation(text, self._end) or ""
        firsts = (_indentation(text, part.start) for part in body.parts)
        first = next((own for own in firsts if own), "")
        self.lines = {line.strip() for line in text[self._start : self._end].split("\n")}
        self.step = first.removeprefix(self.margin) or "    "

    def portable(self, code: str) -> str:
        for kind, name in self._aliases.items():
            code = re.sub(rf"(?<=[(<]){kind}(?=[)>])", name, code)
        return code

    @cached_property
    def _aliases(self) -> dict[str, str]:
        """`long` has 32 bits on Windows, so it is spelt only if the author does that too."""
        kernel = self._kernel
        own = kernel.file.text[kernel.entity.extent.start : kernel.entity.extent.end]
        if re.search(r"\blong\b", own.replace("long long", "")):
            return {}
        is_declared = not kernel.configuration.sources.words.isdisjoint(("int64_t", "uint64_t"))
        return {"unsigned long": "size_t"} | ({"long": "int64_t"} if is_declared else {})

    @cached_property
    def statements(self) -> dict[tuple[str, ...], str]:
        """The author's text for each simple statement and each head, by its `likeness`."""
        kernel, file, found = self._kernel, self._kernel.file, {}
        if any(directive(token)[0] in ("define", "undef") for token in file.within(kernel.body)):
            return {}
        for node in laid_out(kernel).walk():
            end = head_end(file, node) if node.kind in _HEADED else node.end
            if node.kind in (*_HEADED, *_SIMPLE) and (span := kernel.as_written(node.start, end)):
                text, indent = self._text[slice(*span)], margin(self._text, span[0])
                if "\\" not in text and 'R"' not in text:
                    text = text.replace("\r\n", "\n").replace(f"\n{indent}", "\n")
                    found[likeness(file.text[node.start : end])] = text
        return found

    def replaced(self, text: str) -> str:
        return text.replace("\r\n", "\n").replace("\n", self._newline)

    def edited(self, premises: Sequence[str], edits: Sequence[Edit]) -> str:
        """The edits are those of the text with its macros written out."""
        at, lines = (
            line_end(self._text, self._start),
            (f"\n{self.margin}{self.step}{p}" for p in premises),
        )
        own = [Edit(at, at, "".join(lines))] if premises else []
        for edit in edits:
            span = self._kernel.as_written(edit.start, edit.end)
            assert span is not None
            own.append(Edit(*span, self._fitted(edit.text, span[0])))
        return applied(self._text, own, self._start, self._end)

    def guard(self, tests: Sequence[str]) -> str:
        """Returns the condition, in lines that fit."""
        indent, lines = self.margin + self.step + " " * len("if ("), [""]
        for test in tests:
            is_full = len(f"{indent}{lines[-1]} && {test}) {{".expandtabs(4)) > WIDTH
            if lines[-1] and is_full:
                lines[-1:] = [f"{lines[-1]} &&", test]
            else:
                lines[-1] += f" && {test}" if lines[-1] else test
        return self.replaced(f"\n{indent}".join(lines))

    def guarded(self, after: int, guard: str, copy: str, otherwise: str | None = None) -> str:
        """The copy comes `after` an offset of the text with its macros written out.

        It ends with its margin. The rest of the body follows it, unless `otherwise` is given.
        """
        span = self._kernel.as_written(self._kernel.body.start, after)
        assert span is not None
        at, indent = line_end(self._text, span[1]), self.margin + self.step
        new = self.replaced(
            f"\n{indent}{COPY_COMMENT}\n{indent}if ({guard}) {{{copy}{self.step}return;\n{indent}}}"
        )
        rest = self._text[at : self._end] if otherwise is None else otherwise
        if rest.partition("\n")[0].strip():
            rest = self.replaced(f"\n{indent}") + rest.lstrip(" ")
        return self._text[self._start : at] + new + rest

    def _fitted(self, text: str, start: int) -> str:
        if not text.strip(", \t\r\n"):  # It only separates declarators.
            return text
        text = folded(
            self.portable(text), margin(self._text, start), self.step, width(self._kernel.file)
        )
        return " " * bool(re.match(r"\w", self._text[start - 1])) + text


def _indentation(text: str, offset: int) -> str | None:
    before = text[text.rfind("\n", 0, offset) + 1 : offset]
    return None if before.strip() else before
