"""Answers the cases of a batch, a few at a time and in order."""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeAlias

from egraph_simp import files
from egraph_simp.cli.workers import in_order
from egraph_simp.errors import Error
from egraph_simp.simplifier import Simplifier
from egraph_simp.terms.inputs import Reader

if TYPE_CHECKING:
    from egraph_simp.lowering.launch.check import Check

Line: TypeAlias = tuple[int, bytes]
Answer: TypeAlias = dict[str, Any]

_CASES_PER_COMPILE = 32  # Starting the compilers costs as much as several cases.
_CASES_PER_MESSAGE = 8


def answers(
    lines: Iterator[Line], settings: Mapping[str, Any], backend: str | None, jobs: int
) -> Generator[tuple[int, Answer], None, None]:
    """Yields each line's number and answer. It reads only a little ahead of what it yields."""
    size = _CASES_PER_COMPILE if backend else _CASES_PER_MESSAGE if jobs > 1 else 1
    chunks = iter(lambda: list(itertools.islice(lines, size)), [])
    work = functools.partial(_answer, settings=settings, backend=backend)
    with closing(in_order(work, chunks, jobs)) as results:
        for found in results:
            yield from found.items()


def _answer(
    chunk: Sequence[Line], settings: Mapping[str, Any], backend: str | None
) -> dict[int, Answer]:
    found: dict[int, Answer] = {}
    checks: dict[int, Check] = {}
    for number, line in chunk:
        answer = found[number] = {"id": None}
        try:
            case = _case(line)
            answer["id"] = case.get("id", number)
            variables, rules = case.get("vars"), settings["rules"]
            reader = Reader(variables, None if rules is None else rules.functions)
            facts, exprs = reader.read(_texts(case, "assume"), _texts(case, "exprs"))
            if not exprs:
                raise Error('a case needs "exprs", a list of expressions')
            results = Simplifier(variables, facts, **settings).simplify(exprs)
            answer["simplified"] = [str(result) for result in results]
            if backend:
                from egraph_simp.lowering.launch.check import Check

                answer |= {"verified": False, "backend": backend}
                checks[number] = Check(
                    exprs, results, facts, settings["allow"], name=f"line{number}"
                )
        except Error as error:
            answer |= {"error": str(error), "line": number}
        except MemoryError:
            answer |= {"error": "out of memory", "line": number}
        except Exception as error:  # A fault of ours must not cost the user the other lines.
            answer |= {"error": f"internal error, {type(error).__name__}: {error}", "line": number}
    if backend and checks:
        _verify(checks, found, backend)
    return found


def _verify(checks: Mapping[int, Check], found: dict[int, Answer], backend: str) -> None:
    from egraph_simp.lowering.launch.verify_expressions import run_checks

    try:
        for number, verdict in zip(checks, run_checks(list(checks.values()), backend), strict=True):
            found[number] |= {"verified": verdict.ok, "points": verdict.points}
            if verdict.counterexample:
                found[number]["counterexample"] = str(verdict.counterexample)
    except Error as error:
        for number, check in checks.items():
            if len(checks) > 1:  # Launching the checks apart shows whose source does not compile.
                _verify({number: check}, found, backend)
            else:
                found[number] |= {"error": str(error), "line": number}


def _case(line: bytes) -> dict[str, Any]:
    files.check_length(len(line), "the line")
    try:
        case = json.loads(line.decode("utf-8-sig").rstrip())
    except UnicodeDecodeError as error:
        cause = f"byte {error.start + 1} is invalid; {files.USE_UTF_8}"
        raise Error(f"not UTF-8 text: {cause}") from None
    except json.JSONDecodeError as error:
        hint = "; a case takes exactly one line" * (error.pos >= len(error.doc))
        raise Error(f"not JSON: {error.msg}, column {error.colno}{hint}") from None
    except (ValueError, RecursionError):
        raise Error("the JSON is nested too deeply, or holds too long a number") from None
    if not isinstance(case, dict):
        raise Error('a case is a JSON object, such as {"exprs": ["x + 0"]}')
    if not isinstance(case.get("id", 0), str | int):
        raise Error('"id" must be a string or an integer')
    if "variables" in case and "vars" not in case:  # Other unknown keys are the user's own.
        raise Error('the key for ranges and types is "vars", not "variables"')
    return case


def _texts(case: Mapping[str, Any], key: str) -> list[str]:
    texts = [] if case.get(key) is None else case[key]
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise Error(f'"{key}" must be a list of strings')
    return texts
