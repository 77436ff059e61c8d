"""The library is a guest in another program: it loads little, keeps little and changes nothing."""

import gc
import weakref

import pytest
from core_checks import run_python

import egraph_simp as es
from egraph_simp.terms import table

HEAVY = {"egglog", "z3", "numpy", "networkx", "tqdm", "sympy", "torch", "cupy"}


def test_each_level_of_fuel_imports_only_what_it_needs():
    script = f"""
        import sys
        import egraph_simp as es

        def loaded():
            print(sorted(({HEAVY} | {{"egraph_simp.lowering"}}) & set(sys.modules)))

        loaded()
        for fuel in 0, es.QUICK_FUEL:
            simplifier = es.Simplifier({{"i": (0, None)}}, "i < n", fuel=fuel)
            str(simplifier.report(["(x ^ y ^ y) + i % n", "-" * 200 + "x"]))
            simplifier.prove("i < n + x"), simplifier.bounds("i % 8")
        loaded()
        es.simplify("x // 3 * 7 + x % 3")  # No rule can match here.
        loaded()
        es.simplify("min(x // 7, y // 7)")
        print("egglog" in sys.modules, "z3" in sys.modules)
    """
    assert run_python(script).splitlines() == ["[]", "[]", "[]", "True False"]


def test_nothing_is_printed_or_written_and_no_global_setting_changes(tmp_path):
    script = """
        import decimal, gc, logging, os, random, signal, sys, threading, warnings

        def settings():
            return dict(
                recursion=sys.getrecursionlimit(),
                digits=sys.get_int_max_str_digits(),
                switching=sys.getswitchinterval(),
                stack=threading.stack_size(),
                collector=(gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
                hooks=(sys.excepthook, sys.unraisablehook, sys.displayhook, sys.stdout, sys.stderr),
                interrupt=signal.getsignal(signal.SIGINT),
                logging=(logging.root.level, list(logging.root.handlers)),
                warnings=list(warnings.filters),
                random=random.getstate(),
                precision=decimal.getcontext().prec,
                environment=dict(os.environ),
                path=list(sys.path),
                files=os.listdir(),
            )

        os.chdir(sys.argv[1])
        before = settings()
        import egraph_simp as es

        for fuel in 0, es.QUICK_FUEL, es.DEFAULT_FUEL, float("inf"):
            es.simplify(["x // 3 * 7 + x % 3", "x // 2**70 + 0", "-" * 200 + "x"], fuel=fuel)
        es.prove("a < c", assume=["a < b", "b < c"]), es.bounds("x % 8")
        print([name for name, value in settings().items() if value != before[name]])
    """
    assert run_python(script, tmp_path) == "[]\n"


def survivors(call, count):
    """How many of `count` variables are still held, after `call` has been given each."""
    references = []
    for i in range(count):
        references.append(weakref.ref(var := es.var(f"once{i}", 0, 99)))
        call(var)
    del var
    gc.collect()
    table.sweep()
    return sum(reference() is not None for reference in references)


def test_a_plain_call_keeps_nothing():
    assert survivors(lambda var: es.simplify((var ^ 5 ^ 3) // 7), 10) == 0


def test_a_simplifiers_cache_is_bounded():
    shared = es.Simplifier(fuel=es.QUICK_FUEL)
    assert survivors(lambda var: shared.simplify(var + 0), 6000) <= 5000
    assert survivors(lambda var: shared.simplify("x", assume=var < 50), 6000) <= 5000


def test_a_repeated_query_is_answered_from_the_cache():
    shared = es.Simplifier()
    assert shared.report("x ^ y ^ y").results is shared.report("x^y^y").results


def test_the_e_graph_needs_no_folder_and_works_in_an_exit_handler():
    script = """
        import atexit, os, tempfile
        atexit.register(lambda: print(es.simplify("min(x//7, y//7)")))
        import egraph_simp as es
        if hasattr(os, "memfd_create"):
            tempfile.tempdir = "missing"
        print(es.simplify("max(x//6, y//6)"))
    """
    assert run_python(script).splitlines() == ["max(x, y)//6", "min(x, y)//7"]


def test_rows_that_cannot_be_written_give_an_error():
    pytest.importorskip("resource")
    script = """
        import os, resource
        import egraph_simp as es
        es.simplify("min(x//7, y//7)")
        resource.setrlimit(resource.RLIMIT_FSIZE, (40, -1))
        try:
            es.simplify("max(x//6, y//6)")
        except es.Error as error:
            print(error, flush=True)
    """
    assert "cannot pass rows to egglog" in run_python(script)
