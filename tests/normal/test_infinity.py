"""An absent bound absorbs arithmetic, and its integer value reaches nothing."""

import operator

import pytest

import egraph_simp as es
from egraph_simp.normal.interval import BOTTOM, TOP


def test_an_absent_bound_absorbs_numbers_of_any_size():
    huge = 1 << 5000
    assert TOP - huge is TOP and huge - TOP is BOTTOM and BOTTOM * -huge is TOP
    assert TOP // huge is TOP and BOTTOM >> 1 is BOTTOM
    assert BOTTOM < -huge < huge < TOP


@pytest.mark.parametrize("operation", [operator.mod, operator.and_, operator.lshift, divmod])
def test_other_operations_are_refused(operation):
    for operands in ((TOP, 3), (3, BOTTOM)):
        with pytest.raises(TypeError, match="finite"):
            operation(*operands)


def test_half_of_an_absent_bound_is_absent():
    assert es.bounds("max(x + y, 2*x - y)") == (None, None)
