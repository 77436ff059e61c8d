"""Runs the examples of the README, the manual and the docstrings.

A `pycon` block is a doctest. A `console` block runs its `egraph-simp` commands. A block with
`title=NAME` is written to that file first. `<!-- needs: a, b -->` makes the next block optional.
"""

import contextlib
import doctest
import glob
import importlib
import importlib.util
import io
import re
import shlex
import shutil
from pathlib import Path

import pytest

import egraph_simp
from egraph_simp import interop, kernels, testing
from egraph_simp.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- needs: (?P<needs>[^\n]*?) -->\s*)?"
    r"```(?P<kind>\w*)(?: title=(?P<title>\S+))?\n(?P<text>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
MODULES = [
    ".".join(("egraph_simp", *path.relative_to(base).with_suffix("").parts))
    for folder, base in (("egraph_simp", ROOT / "egraph_simp"), ("lowering", ROOT), ("rules", ROOT))
    for path in sorted((ROOT / folder).rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def is_installed(name):
    try:
        return bool(shutil.which(name) or importlib.util.find_spec(name))
    except ModuleNotFoundError:
        return False


def without_blocks(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def run_doctest(text, names, page):
    test = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
    report = io.StringIO()
    doctest.DocTestRunner(optionflags=FLAGS).run(test, out=report.write, clear_globs=False)
    assert not report.getvalue(), report.getvalue()
    names.update(test.globs)


def expanded(word):
    return sorted(glob.glob(word)) if "/*." in word else [word]


def run_commands(text):
    for entry in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, _, wanted = entry.partition("\n")
        program, *arguments = shlex.split(command, comments=True)
        if program == "egraph-simp":
            arguments = [path for word in arguments for path in expanded(word)]
            output = io.StringIO()
            with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
                main(arguments)
            got = output.getvalue()
            assert doctest.OutputChecker().check_output(wanted, got, FLAGS), f"$ {command}\n{got}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    for folder in ("examples", "bench/data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names, missing = {"__name__": "__main__"}, set()
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        if absent := {
            n for n in re.findall(r"[\w.+]+", block["needs"] or "") if not is_installed(n)
        }:
            missing |= absent
        elif block["title"]:
            Path(block["title"]).write_text(block["text"], encoding="utf-8")
        elif block["kind"] == "pycon":
            run_doctest(block["text"], names, page)
        elif block["kind"] == "console":
            run_commands(block["text"])
    if missing:
        pytest.skip(f"some examples need {', '.join(sorted(missing))}; the others passed")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", without_blocks(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", without_blocks(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page():
    links = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", without_blocks(PAGES[0]), re.MULTILINE)
    assert sorted(links) == [page.name for page in PAGES[1:]]


def test_the_manual_shows_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`.*?`", text, re.DOTALL))))
    public = {
        name for module in (egraph_simp, interop, kernels, testing) for name in module.__all__
    }
    assert not public - shown


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    try:
        module = importlib.import_module(name.removesuffix(".__init__"))
        outcome = doctest.testmod(module, optionflags=FLAGS)
    except ModuleNotFoundError as error:
        if error.name.startswith("egraph_simp"):
            raise
        pytest.skip(f"needs {error.name}")
    assert outcome.attempted and not outcome.failed
