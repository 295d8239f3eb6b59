"""Byte-for-byte comparison of what vector envs return."""

import numpy as np


def assert_same(ours, theirs, where="result"):
    """Equal in type, dtype, shape and bytes, through tuples, dicts and object arrays."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(theirs, tuple | list):
        assert len(ours) == len(theirs), where
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    elif isinstance(theirs, np.ndarray):
        assert isinstance(ours, np.ndarray), where
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        if theirs.dtype == object:
            assert_same(list(ours), list(theirs), where)
        else:
            assert ours.tobytes() == theirs.tobytes(), f"{where}:\n{ours}\nis not\n{theirs}"
    else:
        assert type(ours) is type(theirs) and ours == theirs, where
