"""Says in one line why a kernel is left alone."""

from __future__ import annotations

from egraph_simp.cuda_files.choice import Choice
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tree import DIVISIONS, Syntax
from egraph_simp.frontend.program import Note
from egraph_simp.frontend.semantics.references import reached


def why_unchanged(choice: Choice) -> Note:
    subject, rewriter, code = choice.subject, choice.subject.rewriter, choice.before
    if rewriter is None:
        return Note(subject.line, subject.obstacle)
    line = first_division(subject.kernel)
    if not rewriter.settings.fuel:
        cause = "there is no fuel"
    elif choice.failure:
        cause = f"it cannot be measured, as NVRTC does not compile it: {choice.failure}"
    elif code and choice.tried:
        cause = (
            f"no rewriting gains enough on {code.per_access:.1f} instructions per access"
            f" without losing on {code.executed} executed"
        )
    elif line is None:
        cause = "no integer division was found in it"
    elif not rewriter.estimate.once:
        cause = "its divisions are in code that is kept as written, or are constant"
    else:
        cause = "no rewriting of its body makes its divisions cheaper"
    return Note(line or subject.line, cause)


def first_division(kernel: KernelDefinition) -> int | None:
    """Returns the first line of the kernel that divides integers, or names a function that does."""
    found = (own for own, node in reached(kernel.body) if _is_division(node))
    start = min((own.start for own in found), default=None)
    return None if start is None else kernel.file.line(start)


def _is_division(node: Syntax) -> bool:
    if node.sign not in DIVISIONS:
        return False
    return all(own.type.integer or own.type.is_dependent for own in node.operands)
