import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.common.errors import UserError
from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.routing.observation import FEATURES
from uav_runtime.system.shipped import shipped_model

SHIPPED = shipped_model("actor.onnx")


@pytest.fixture(scope="module")
def actor():
    return load_actor(SHIPPED)


@given(st.lists(st.floats(-3, 3), min_size=len(FEATURES), max_size=len(FEATURES)), st.sampled_from([1, 3, 5, 7]))
def test_it_takes_the_best_route_that_the_mask_allows(actor, observation, mask):
    plan, reason = actor.choose(observation, mask)
    scores = actor.scores(observation)
    assert plan & mask and reason == "actor"
    assert scores[plan.bit_length() - 1] == max(score for route, score in enumerate(scores) if mask >> route & 1)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", ""),
        (lambda content: content[: len(content) // 2], ""),
        (lambda content: b"not a model" * 100, ""),
        (lambda content: content.replace(b"uav_runtime", b"someone_els"), "not written by `uav-train export`"),
        (lambda content: content.replace(b'"format":1', b'"format":9'), "format 9"),
        (lambda content: content.replace(b'"wifi_rate"', b'"moon_rate"'), "moon_rate"),
        (lambda content: content[:2000] + bytes(4096) + content[6096:], "checksum"),
    ],
)
def test_a_damaged_or_foreign_model_is_refused(tmp_path, damage, cause):
    path = tmp_path / "actor.onnx"
    path.write_bytes(damage(SHIPPED.read_bytes()))
    with pytest.raises(UserError, match=f"actor.onnx is not a usable routing model: .*{cause}"):
        load_actor(path)


def test_a_missing_model_is_refused(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        load_actor(tmp_path / "none.onnx")
