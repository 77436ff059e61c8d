"""Imports run one way along the pipeline, even those inside functions."""

import ast

import pytest
from core_checks import ROOT

# A part may import from itself and from the parts before it.
ORDER = [
    *("errors", "files", "fuel", "terms", "building", "cost", "smt", "rules"),
    *("normal", "forms", "egraph", "engine", "explain", "report", "simplifier"),
    *("redundancy", "testing", "ir", "frontend", "lowering", "interop"),
    *("kernels", "cuda_files", "__init__", "cli", "__main__"),
]
SOURCES = {
    **{p.relative_to(ROOT / "egraph_simp"): p for p in (ROOT / "egraph_simp").rglob("*.py")},
    **{p.relative_to(ROOT): p for d in ("rules", "lowering") for p in (ROOT / d).rglob("*.py")},
}


def imported_parts(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, _, rest in (name.partition(".") for name in names):
            if package == "egraph_simp":
                part = rest.partition(".")[0]
                yield part if part in ORDER else "__init__"


def against_the_flow(part, source):
    assert part in ORDER, f"give {part} a place in ORDER"
    return {other for other in imported_parts(source) if ORDER.index(other) > ORDER.index(part)}


def test_no_module_imports_a_later_part():
    faults = {
        str(name): later
        for name, path in SOURCES.items()
        if (later := against_the_flow(name.parts[0].removesuffix(".py"), path.read_text("utf-8")))
    }
    assert not faults


@pytest.mark.parametrize(
    ("source", "later"),
    [
        ("def f():\n    from egraph_simp.lowering.text.emit import x", "lowering"),
        ("from egraph_simp import engine", "engine"),
        ("import egraph_simp as es", "__init__"),
    ],
)
def test_an_import_against_the_flow_is_seen(source, later):
    assert against_the_flow("normal", source) == {later}
