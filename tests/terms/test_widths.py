import numpy as np
import pytest

from egraph_simp.terms.widths import INT32, INT64, UINT32, UINT64, sized


@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_a_type_agrees_with_numpy(bits, is_signed):
    kind = sized(bits, is_signed)
    assert kind.range == (np.iinfo(kind.name).min, np.iinfo(kind.name).max)
    values = np.array([-(2**63), -129, -1, 0, 128, 2**32 + 5, 2**63 - 1], np.int64)
    assert list(map(kind.wrap, values.tolist())) == values.astype(kind.name).tolist()


def test_types_order_as_c_converts_them():
    assert sorted([UINT64, UINT32, INT64, INT32]) == [INT32, UINT32, INT64, UINT64]
    assert max(INT32, UINT32) == max(UINT32, INT32) == UINT32


def test_a_missing_bound_is_neither_held_nor_an_overflow():
    assert not INT32.holds((0, None)) and not INT32.overflows((0, None))
    assert INT32.overflows((2**31, None)) and INT32.holds(INT32.range, (0, 0))
