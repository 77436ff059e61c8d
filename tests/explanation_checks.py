"""An audit of an explanation that trusts nothing in it."""

from egraph_simp.smt.check import check_fact
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjunction, definedness
from egraph_simp.terms.expr import const


def places(old, new, step):
    """For each place where the step turns `old` into `new`, the conditions of its branch."""
    found, seen, stack = [], set(), [(old, new, ())]
    while stack:
        a, b, path = stack.pop()
        if a is b or (key := (id(a), id(b), *map(id, path))) in seen:
            continue
        seen.add(key)
        if a is step.before and b is step.after:
            found.append(path)
        elif a.op is ops.NEG and b.op is ops.CONST:  # a negated constant is written as one
            stack.append((a.args[0], const(-b.value), path))
        elif b.op is ops.NEG and a.op is ops.CONST:
            stack.append((const(-a.value), b.args[0], path))
        else:
            assert a.op is b.op and a.args, f"{a} became {b} unannounced, in {step}"
            for i, pair in enumerate(zip(a.args, b.args, strict=True)):
                guard = ()
                if i and a.op in ops.LAZY and step.branch:
                    guard = (a.args[0] if i == 1 and a.op is not ops.OR else ~a.args[0],)
                stack.append((*pair, path + guard))
    return found


def audit(report, assume=()):
    """Asserts that the steps link up. Returns Z3's verdicts on them and on their conditions."""
    verdicts, terms = [], report.inputs
    for step in report.explanation:
        claims = {}
        for first, old, new in zip(report.inputs, terms, step.terms, strict=True):
            for path in places(old, new, step):
                claims[conjunction([*assume, definedness(first), *path])] = None
        assert claims, f"nothing changes in {step}"
        verdicts.append((step, step.check()))
        if step.conditions:
            verdicts += [(step, check_fact(conjunction(step.conditions), [c])) for c in claims]
        terms = step.terms
    assert all(a is b for a, b in zip(terms, report.results, strict=True))
    return verdicts
