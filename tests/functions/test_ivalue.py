import ctypes

import numpy as np
import pytest

from caffe_lite import Blob, IValue, Tensor


def test_tags():
    values = [None, np.ones(1), Tensor(), 1, np.int8(1), 1.0, True, np.True_, "a", b"a", [1], (1,), Blob(), object()]
    tags = "NONE TENSOR TENSOR INT INT FLOAT BOOL BOOL STRING STRING LIST TUPLE BLOB BLOB"
    assert [IValue(value).tag.name for value in values] == tags.split()
    assert IValue(1) == IValue(IValue(1)) != IValue(1.0)
    assert IValue([1, ("é", None)]).to_python() == [1, ("é".encode(), None)]
    assert IValue([1, (2,)]).to_list()[1].to_tuple() == (IValue(2),)
    assert (IValue("é").to_string(), IValue(2).to_float(), repr(IValue([0.5]))) == ("é", 2.0, "IValue([0.5])")


@pytest.mark.parametrize("name", [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)])
def test_integers_are_checked_at_both_ends(name):
    bits = int(name.lstrip("uint"))
    low, high = (0, 2**bits - 1) if name[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    assert [getattr(IValue(value), f"to_{name}")() for value in (low, high)] == [low, high]
    for value in (low - 1, high + 1):
        with pytest.raises(OverflowError, match=str(value)):
            getattr(IValue(value), f"to_{name}")()


def test_a_conversion_never_changes_the_kind():
    assert IValue(7).to_integer(ctypes.c_long) == 7
    for value, conversion in (
        (1.0, "to_int32"),
        (True, "to_int8"),
        (1, "to_bool"),
        ([], "to_tuple"),
        (None, "to_tensor"),
    ):
        with pytest.raises(TypeError, match="the IValue holds"):
            getattr(IValue(value), conversion)()
