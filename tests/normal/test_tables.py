"""Runs the rows of `tables/*.txt`, each of which is one of:

    input  =>  expected    quick fuel finds this or something no costlier, and so does default fuel
    input ==>  expected    default fuel does
    input =/>  trap        a near miss: the trap is wrong, and must not be the answer

A row may end in `if FACTS`. Facts and joint expressions are separated by `;`. A fact is a range
such as `x = 0..7` or `n = 1..`, a declaration `p = bool`, or an assumption. Z3 proves every result
equal to its input, and checks the tables themselves.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from core_checks import assert_equal_at, assert_proved_equal, cost

import egraph_simp as es
from egraph_simp.smt.check import check_equal


@dataclass
class Row:
    arrow: str
    inputs: list
    outputs: list
    assume: list

    @classmethod
    def read(cls, line):
        inputs, arrow, outputs, facts = re.fullmatch(
            r"(.+?) (=>|==>|=/>) (.+?)(?: if (.+))?", line
        ).groups()
        variables, assume = {}, []
        for fact in map(str.strip, facts.split(";") if facts else ()):
            if span := re.fullmatch(r"([\w ,]+) = (?:bool|(-?\d+)?\.\.(-?\d+)?)", fact):
                ends = tuple(end and int(end) for end in span.groups()[1:])
                names = span[1].split(", ")
                variables |= dict.fromkeys(names, bool if fact.endswith("bool") else ends)
            else:
                assume.append(fact)
        groups = inputs.split(";"), outputs.split(";"), assume
        return cls(arrow, *([es.parse(text, variables) for text in group] for group in groups))

    def simplify(self, fuel):
        return es.simplify(self.inputs, assume=self.assume, fuel=fuel)


def rows(*arrows):
    return [
        pytest.param(row, id=f"{path.stem}:{number}")
        for path in sorted((Path(__file__).parent / "tables").glob("*.txt"))
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1)
        if line and not line.startswith("#") and (row := Row.read(line)).arrow in arrows
    ]


@pytest.mark.parametrize("row", rows("=>", "==>"))
def test_the_expected_form_is_reached(row):
    assert cost(row.outputs) < cost(row.inputs), "the row asks for nothing"
    quick, default = row.simplify(es.QUICK_FUEL), row.simplify(es.DEFAULT_FUEL)
    for texts in dict.fromkeys(map(tuple, (row.outputs, quick, default))):
        assert_proved_equal(row.inputs, texts, row.assume)
    for results in (quick, default) if row.arrow == "=>" else (default,):
        assert cost(results) <= cost(row.outputs), f"{row.inputs} became {results}"


@pytest.mark.parametrize("row", rows("=/>"))
def test_a_near_miss_is_not_taken(row):
    (term,), (trap,) = row.inputs, row.outputs
    verdict = check_equal(term, trap, row.assume)
    assert verdict.status == "refuted", "the trap is no trap"
    for result in {row.simplify(fuel)[0] for fuel in (es.QUICK_FUEL, es.DEFAULT_FUEL)}:
        assert_equal_at([term], [result], [verdict.point])
        assert_proved_equal([term], [result], row.assume)
