"""An installer may pick the oldest version that is allowed, so every package needs a floor."""

import re
import tomllib

from core_checks import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
AT_RUN_TIME = [*PROJECT["dependencies"], *EXTRAS["cuda"], *EXTRAS["gpu"], *EXTRAS["peers"]]


def test_what_the_product_runs_on_has_a_lowest_version():
    others = [line for line in AT_RUN_TIME if not line.startswith("egraph-simp")]
    assert not [line for line in others if not re.search("[>=]=", line)]


def test_each_part_of_the_cuda_namespace_that_is_imported_is_required():
    text = "\n".join(path.read_text("utf-8") for path in (ROOT / "lowering").rglob("*.py"))
    imported = {f"cuda-{part}" for part in re.findall(r"from cuda\.(\w+)", text)}
    assert imported
    assert imported <= {re.split("[<>=]", line)[0] for line in EXTRAS["cuda"]}
