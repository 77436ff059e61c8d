"""Imports run one way, and no two classes share a name, with or without a leading underscore.

Between folders imports follow the pipeline, and inside a folder they form no cycle.
Every import statement counts, wherever it stands. An import inside a function or under
`TYPE_CHECKING` runs late or never, but its module still cannot be understood without the other.
"""

import ast
from collections import defaultdict

import networkx as nx
import pytest
from core_checks import ROOT

# A part may import from itself and from the parts before it.
ORDER = [
    *("errors", "files", "fuel", "terms", "building", "cost", "smt", "rules"),
    *("normal", "forms", "egraph", "engine", "explain", "report", "simplifier"),
    *("redundancy", "testing", "ir", "frontend"),
    *("lowering.machine", "lowering.text", "lowering.launch", "interop"),
    *("kernels", "cuda_files", "__init__", "cli", "__main__"),
]
# A term prints itself, and the printer reads terms. Python's `str` and Jupyter call methods, so
# these two methods of `Expr` import their implementation when they run.
DISPLAY_HOOKS = {("terms.expr", "terms.printer"), ("terms.expr", "terms.markup")}

PATHS = {
    **{p.relative_to(ROOT / "egraph_simp"): p for p in (ROOT / "egraph_simp").rglob("*.py")},
    **{p.relative_to(ROOT): p for d in ("rules", "lowering") for p in (ROOT / d).rglob("*.py")},
}
SOURCES = {
    ".".join(name.with_suffix("").parts).removesuffix(".__init__"): path.read_text("utf-8")
    for name, path in PATHS.items()
}


@pytest.fixture(scope="module")
def trees():
    return {module: ast.parse(source) for module, source in SOURCES.items()}


def imported_modules(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, _, name in (name.partition(".") for name in names):
            if package == "egraph_simp":
                yield name if name in SOURCES else name.rpartition(".")[0] or "__init__"


def import_graph(trees):
    edges = {(module, other) for module, tree in trees.items() for other in imported_modules(tree)}
    return nx.DiGraph(sorted(edges - DISPLAY_HOOKS))


def position(module):
    places = [n for n, part in enumerate(ORDER) if f"{module}.".startswith(f"{part}.")]
    assert places, f"give {module} a place in ORDER"
    return places[0]


def against_the_flow(graph):
    return [f"{a} imports {b}" for a, b in graph.edges if position(b) > position(a)]


def cycles(graph):
    """Finds cycles among the modules and the subfolders of each folder."""
    siblings = nx.DiGraph()
    for a, b in graph.edges:
        first, second = [*a.split("."), "__init__"], [*b.split("."), "__init__"]
        depth = next(
            (n for n, (x, y) in enumerate(zip(first, second, strict=False), 1) if x != y), 0
        )
        if depth:
            siblings.add_edge(".".join(first[:depth]), ".".join(second[:depth]))
    tangles = (nodes for nodes in nx.strongly_connected_components(siblings) if len(nodes) > 1)
    return [" -> ".join(a for a, _ in nx.find_cycle(siblings.subgraph(t))) for t in tangles]


def test_no_module_imports_a_later_part(trees):
    assert not against_the_flow(import_graph(trees))


def test_no_folder_has_a_cycle_of_imports(trees):
    assert not cycles(import_graph(trees))


@pytest.mark.parametrize("judge", ["lowering.launch.sampling", "smt.counterexamples"])
def test_the_points_of_a_verification_owe_nothing_to_the_analysis_under_test(trees, judge):
    allowed = ("errors", "terms", "smt", "lowering.launch.boundaries")
    assert not [m for m in nx.descendants(import_graph(trees), judge) if not m.startswith(allowed)]


def test_no_two_classes_share_a_name(trees):
    homes = defaultdict(list)
    for module, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(module)
    shared = [f"{name}: {modules}" for name, modules in homes.items() if len(modules) > 1]
    assert not shared, "\n".join(shared)


def graph_of(sources):
    return import_graph({module: ast.parse(source) for module, source in sources.items()})


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("normal.a", "def f():\n    from egraph_simp.lowering.text.b import x"),
        ("normal.a", "if TYPE_CHECKING:\n    from egraph_simp import engine"),
        ("normal.a", "import egraph_simp as es"),
        ("lowering.text.a", "from egraph_simp.lowering.launch import nvrtc"),
        ("lowering.machine.a", "from egraph_simp.lowering.text.b import x"),
    ],
)
def test_an_import_against_the_flow_is_seen(module, source):
    assert against_the_flow(graph_of({module: source}))


@pytest.mark.parametrize(("imported", "importer"), [("ir.b", "ir.b"), ("ir.sub.b", "ir.sub.c")])
def test_a_cycle_is_seen_between_modules_and_through_a_subfolder(imported, importer):
    there = {"ir.a": f"from egraph_simp.{imported} import x"}
    back = {importer: "def f():\n    from egraph_simp.ir.a import y"}
    assert cycles(graph_of(there | back)) and not cycles(graph_of(there))
