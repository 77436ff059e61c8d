"""Threads, worker processes and Ctrl-C."""

import gc
import importlib.metadata
import inspect
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from core_checks import corpus, run_python, simplifier

import egraph_simp as es

CASES = corpus("models")[3::30]
TEXTS = [f"min(x//{n}, y//{n}) + min(x, {n}) + max(x, {n})" for n in range(3, 11)]  # A rule fires.
POOL = f"""
    import multiprocessing, sys, warnings
    import egraph_simp as es

    warnings.filterwarnings("ignore", ".*multi-threaded")  # Python's own, about any fork
    method, before = sys.argv[1:]
    terms = [es.parse(text) for text in {TEXTS[:4]}]
    if before == "used":
        es.simplify(terms[0])
    elif before == "imported":
        import egglog
    with multiprocessing.get_context(method).Pool(2) as pool:
        try:
            results = pool.map_async(es.simplify, terms).get(60)
            print(all(a is es.simplify(b) for a, b in zip(results, terms)))
        except es.Error as error:
            print(error)
"""

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_switches")
def test_threads_give_the_single_threaded_answers():
    def answer(case):
        return simplifier(case).report(case["exprs"])

    with ThreadPoolExecutor(6) as pool:
        reports = list(pool.map(answer, CASES * 2))
    assert reports == [answer(case) for case in CASES] * 2


@pytest.mark.usefixtures("frequent_switches")
def test_threads_may_share_a_simplifier():
    deep = [f"{'(' * 60}x{f' + {n})//y' * 60}" for n in range(2)]
    shared, texts = es.Simplifier({"y": (1, 9)}, fuel=300), [*TEXTS, *deep]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(shared.simplify, texts * 2))
    assert results == [es.simplify(text, {"y": (1, 9)}, fuel=300) for text in texts] * 2


def test_threads_may_make_the_first_call_together_and_then_end():
    script = f"""
        import gc
        from concurrent.futures import ThreadPoolExecutor
        import egraph_simp as es

        with ThreadPoolExecutor(8) as pool:
            reports = list(pool.map(es.Simplifier().report, {TEXTS}))
        gc.collect()
        print(reports == [es.Simplifier().report(text) for text in {TEXTS}])
    """
    assert run_python(script) == "True\n"


def test_a_spawned_pool():
    assert run_python(POOL, "spawn", "used") == "True\n"


@needs_fork
def test_a_pool_forked_before_the_first_use():
    assert run_python(POOL, "fork", "nothing") == "True\n"


@needs_fork
@pytest.mark.parametrize("before", ["used", "imported"])
def test_a_later_fork_works_or_names_the_remedy(before):
    printed = run_python(POOL, "fork", before)
    is_old = importlib.metadata.version("egglog").startswith("13.")
    assert printed == "True\n" or (is_old and "spawn" in printed)


def after_a_fork(parent, child):
    """What a child that runs these lines gets. egglog 13 would hang on its four threads."""
    script = f"""
        import os, signal, warnings
        warnings.filterwarnings("ignore", ".*multi-threaded")
        {parent}
        if not (pid := os.fork()):
            signal.alarm(30)
            {child}
            import egraph_simp as es
            try:
                print(es.simplify("min(a // 5, b // 5)"), flush=True)
            except es.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.waitpid(pid, 0)
    """
    return run_python(script, RAYON_NUM_THREADS="4")


def assert_works_or_names_the_remedy(printed):
    is_old = importlib.metadata.version("egglog").startswith("13.")
    assert ("spawn" if is_old else "min(a, b)//5") in printed


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a fork before our import")
def test_a_child_that_is_the_first_to_import_us_sees_its_parents_egglog():
    assert_works_or_names_the_remedy(after_a_fork("import egglog", "pass"))


@needs_fork
def test_a_childs_own_native_thread_does_not_hide_the_fork():
    watchdog = "import faulthandler; faulthandler.dump_traceback_later(99)"
    assert_works_or_names_the_remedy(after_a_fork("import egraph_simp, egglog", watchdog))


@needs_fork
def test_a_child_may_import_egglog_itself():
    assert after_a_fork("pass", "import egglog") == "min(a, b)//5\n"


@pytest.mark.skipif(os.name != "posix", reason="it sends SIGINT")
def test_ctrl_c_ends_a_call_and_leaves_the_library_usable():
    script = f"""
        import signal
        import egraph_simp as es

        signal.signal(signal.SIGINT, signal.default_int_handler)
        before = es.Simplifier().report({TEXTS})
        try:
            print("working", flush=True)
            while True:
                es.simplify({TEXTS}, fuel=float("inf"))
        except KeyboardInterrupt:
            print(es.Simplifier().report({TEXTS}) == before)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "working\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.2)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "True\n"
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("text", "fuel"),
    [(TEXTS[0], es.DEFAULT_FUEL), (f"{'(' * 50}x{' + 0)//y' * 50}", es.QUICK_FUEL)],
    ids=["in the e-graph", "deep"],
)
def test_an_interrupt_at_any_moment_leaves_a_simplifier_as_good_as_new(text, fuel):
    """A trace function raises KeyboardInterrupt at every so many calls of Python functions."""

    def interrupted_at(moment, target):
        calls = 0

        def trace(frame, event, arg):
            nonlocal calls
            # Python drops an exception in a finaliser, or in a generator that it is closing.
            name, is_generator = frame.f_code.co_name, frame.f_code.co_flags & inspect.CO_GENERATOR
            calls += name not in ("_forget", "__del__") and not is_generator
            if calls == moment:
                raise KeyboardInterrupt

        previous = sys.gettrace()
        gc.disable()  # Python drops an exception in Hypothesis's callback of the collector too.
        sys.settrace(trace)
        try:
            target.report(text)
        finally:
            sys.settrace(previous)
            gc.enable()
        return calls

    expected = es.Simplifier(fuel=fuel).report(text)
    total = interrupted_at(-1, es.Simplifier(fuel=fuel))
    for moment in range(1, total * 19 // 20, total // 16):
        target = es.Simplifier(fuel=fuel)
        with pytest.raises(KeyboardInterrupt):
            interrupted_at(moment, target)
        assert target.report(text) == expected


BIG_NUMBERS = """
    import signal, sys
    import egraph_simp as es

    text = " + ".join(f"(x*{3**700 + i} + y)//{i + 2} * n" for i in range(6))
    simplify = lambda: es.simplify(text, {"x": (0, None), "y": (0, 7**500)}, fuel=es.QUICK_FUEL)
    expected = simplify()
"""


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this system has no interval timer")
def test_a_signal_during_long_arithmetic_reaches_the_caller():
    """Python runs handlers within a long multiplication, where mypyc expects no exception."""
    script = """
    def ring(*_):
        raise TimeoutError("late")

    signal.signal(signal.SIGALRM, ring)
    seen = set()
    for turn in range(1, 150):
        try:
            signal.setitimer(signal.ITIMER_REAL, turn * 2e-5)
            while True:
                simplify()
        except TimeoutError as error:
            seen.add(str(error))
    print(seen, simplify() is expected)
    """
    assert run_python(BIG_NUMBERS + script) == "{'late'} True\n"


def test_a_call_near_the_recursion_limit_succeeds_or_raises():
    script = """
    seen = set()
    for limit in range(120, 3, -1):
        sys.setrecursionlimit(limit)
        try:
            seen.add(simplify() is expected)
        except RecursionError:
            seen.add("too deep")
    sys.setrecursionlimit(1000)
    print(seen == {True, "too deep"})
    """
    assert run_python(BIG_NUMBERS + script) == "True\n"
