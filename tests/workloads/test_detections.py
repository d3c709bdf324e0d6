"""Reading the detections out of any workload's output."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.common.detections import Detection, detections_in
from uav_runtime.common.finds import is_find


@pytest.mark.parametrize(
    ("detection", "keys"),
    [(Detection("car", 0.5, [1, 2, 3, 4]), ["label", "score", "box"]), (Detection("fog", 0.0), ["label", "score"])],
)
def test_a_detection_is_read_back_from_the_form_that_clients_get(detection, keys):
    assert list(detection.as_output()) == keys
    assert detections_in({"detections": [detection.as_output()]}) == [detection]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ({"classes": [{"label": "fire", "score": 0.8}, {"label": "fog", "score": 0.1}]}, [Detection("fire", 0.8)]),
        ({"detections": ["dog", {"label": 3, "score": "high", "box": [1]}]}, [Detection("dog"), Detection("3")]),
        ({"detections": 2}, [Detection("{'detections': 2}")]),
        ({"detections": 0}, []),
        ([1, 2], []),
    ],
)
def test_outputs_of_other_shapes(output, expected):
    assert detections_in(output) == expected
    assert is_find(output) == bool(expected)


KEYS = st.sampled_from(["label", "score", "box", "detections"])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text()


@given(st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner), max_leaves=8))
def test_any_detections_become_labels_and_keep_their_cells(value):
    detections = detections_in({"detections": value})
    assert len(detections) == (len(value) if isinstance(value, list) else bool(value))
    assert msgspec.json.decode(msgspec.json.encode(detections), type=list[Detection]) == detections
