import subprocess
import sys

SCRIPT = """
import sys
import egraph_simp as es
from egraph_simp import interop

interop.to_c("x // 3"), interop.IndexingMap.parse("UNDEFINED")
print(sorted({"sympy", "torch", "tvm", "tinygrad"} & set(sys.modules)))
sys.modules["tvm"] = None
try:
    interop.from_tvm(1)
except es.Error as error:
    print(error)
"""


def test_no_peer_is_imported_until_its_bridge_is_used_and_a_missing_one_is_named():
    lines = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).splitlines()
    assert lines == ["[]", "from_tvm needs a package: pip install apache-tvm"]
