"""The package as others get it: from a wheel made of the sdist, or from a git URL.

Nothing is downloaded. The builds use this environment's setuptools, and what is installed uses
its dependencies. Compiling takes too long for a test, so these builds fall back on pure Python, and
`.ci/run` builds the compiled core.
"""

import os
import runpy
import shutil
import site
import subprocess
import sys
import zipfile

import pytest
from core_checks import ROOT

PACKAGES = {"egraph_simp": "", "rules": "egraph_simp/", "lowering": "egraph_simp/"}
USE = """
import shutil, sys
import egraph_simp as es

assert es.__file__.startswith(sys.argv[1]), es.__file__
before = "(x ^ y ^ y) % 8"
after = es.simplify(before, {"x": (0, 7)}, cost="sm_90")
assert not shutil.which("g++") or es.verify(before, after, variables={"x": (0, 7)}).ok
assert str(es.simplify("min(x//7, y//7)")) == "min(x, y)//7" and "egglog" in sys.modules
print(after)
"""


def run(*command, cwd, **environment):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | {"EGRAPH_SIMP_COMPILE": ""} | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, since a build writes into its source, and stale metadata would hide an omission."""
    pytest.importorskip("setuptools", minversion="70.1")
    copy = tmp_path_factory.mktemp("source")
    for name in PACKAGES:
        caches = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=caches)
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, copy)
    return copy


def shipped_files(source):
    return {
        prefix + os.path.relpath(os.path.join(folder, name), source).replace(os.sep, "/")
        for package, prefix in PACKAGES.items()
        for folder, _, names in os.walk(source / package)
        for name in names
    }


def install_and_use(requirement, folder, **environment):
    pytest.importorskip("pip")
    target = folder / "site"
    options = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile"
    install = sys.executable, "-m", "pip", "install", *options, "-t", target, requirement
    run(*install, cwd=folder, **environment)
    # Without `site` (-S), an editable install of the checkout cannot fill a gap.
    path = os.pathsep.join([str(target), *site.getsitepackages(), site.getusersitepackages()])
    assert run(sys.executable, "-S", "-c", USE, target, cwd=folder, PYTHONPATH=path) == "x\n"
    command = target / "bin" / "egraph-simp", "simplify", "x*1"
    assert run(sys.executable, "-S", *command, cwd=folder, PYTHONPATH=path) == "x\n"
    version = run(sys.executable, "-S", command[0], "--version", cwd=folder, PYTHONPATH=path)
    assert version.endswith("(pure Python)\n")
    return target


def test_a_wheel_made_without_a_compiler_has_every_file_and_works_outside_the_checkout(
    source, tmp_path
):
    pytest.importorskip("build")
    copy = shutil.copytree(source, tmp_path / "source", symlinks=True)
    build = sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path
    run(*build, cwd=copy, CC=str(tmp_path / "absent"))
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == shipped_files(source)
    install_and_use(wheel, tmp_path)


@pytest.mark.skipif(not shutil.which("git"), reason="it needs git")
def test_an_install_from_a_git_url_survives_a_failure_to_compile(source, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)  # under a hook, these would point at the real repository
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    copy = shutil.copytree(source, tmp_path / "source", symlinks=True)
    shutil.copy(ROOT / ".gitignore", copy)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Test", cwd=copy)
    (broken := tmp_path / "broken").mkdir()
    (broken / "mypyc.py").write_text("raise SystemExit('no luck')")
    target = install_and_use(f"git+{copy.as_uri()}", tmp_path, PYTHONPATH=str(broken))
    assert not [name for name in shipped_files(source) if not (target / name).is_file()]


def test_every_module_that_is_left_out_of_compiling_exists(monkeypatch):
    pytest.importorskip("setuptools", minversion="70.1")
    monkeypatch.chdir(ROOT)
    setup = runpy.run_path("setup.py")
    read, compiled = setup["modules"]()
    left = [names for table in ("DYNAMIC", "COLD") for names in setup[table].values()]
    assert len(read) - len(compiled) == len(" ".join(left).split())
