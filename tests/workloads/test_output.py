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


LOOP = []
LOOP.append(LOOP)
NOT_JSON = {"object": object(), "loop": LOOP, "huge number": 2**70, "half a character": "\ud800"}
NOT_JSON["too deep"] = json.loads("[" * 65 + "]" * 65)


@pytest.mark.parametrize("kind", NOT_JSON)
def test_what_no_route_could_carry_is_refused(kind):
    with pytest.raises(UserError, match="not JSON-like"):
        encode_output(NOT_JSON[kind])


def test_an_output_over_the_limit_is_refused():
    with pytest.raises(UserError, match="4 MB"):
        encode_output("x" * 4_000_001)
