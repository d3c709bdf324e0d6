import json

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.common.errors import UserError
from uav_runtime.workloads.output import encode_output

leaves = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)


@given(
    st.recursive(leaves | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)
)
def test_json_data_is_unchanged(value):
    assert msgspec.msgpack.decode(encode_output(value)) == value


def test_numpy_and_friends_become_strict_json():
    value = {1: (np.float32(0.5), np.float64(2), np.bool_(True)), np.int64(2): np.eye(2, dtype=int), "n": np.nan}
    text = json.dumps(msgspec.msgpack.decode(encode_output(value)), allow_nan=False)
    assert text == '{"1": [0.5, 2.0, true], "2": [[1, 0], [0, 1]], "n": null}'


def test_what_no_route_could_carry_is_refused():
    loop = []
    loop.append(loop)
    for value in (object(), loop, 2**70, "\ud800", json.loads("[" * 65 + "]" * 65)):
        with pytest.raises(UserError, match="not JSON-like"):
            encode_output(value)
    with pytest.raises(UserError, match="4 MB"):
        encode_output("x" * 4_000_001)
