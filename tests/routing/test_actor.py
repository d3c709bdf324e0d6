from itertools import compress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.learning.made import observation
from tests.released.test_stored_fleet import STORED
from uav_runtime.common.errors import UserError
from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.routing.observation import FEATURES, WAIT_ALLOWED
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.routes import CHOICES, ON_WIFI, WAIT
from uav_runtime.system.shipped import shipped_model
from uav_training.actor.episodes import draw_episodes
from uav_training.sim.scenario import SWEEPS

SHIPPED = shipped_model("actor.onnx")


@pytest.fixture(scope="module")
def actor():
    return load_actor(SHIPPED)


@given(st.lists(st.floats(-3, 3), min_size=len(FEATURES), max_size=len(FEATURES)), st.sampled_from([1, 3, 5, 7]))
def test_it_takes_the_best_choice_that_is_open(actor, observation, mask):
    plan, reason = actor.choose(observation, mask)
    scores = actor.scores(observation)
    is_open = [bool(each & mask) or (each == WAIT and observation[WAIT_ALLOWED] > 0) for each in CHOICES]
    assert is_open[CHOICES.index(plan)] and reason == "actor"
    assert scores[CHOICES.index(plan)] == max(compress(scores, is_open))


def test_an_actor_of_the_first_release_routes_tasks_and_leaves_the_backlog_to_the_rule():
    old = load_actor(next((STORED / "drone-1/state/models").glob("*.onnx")))
    assert old.choose(observation(local_cost=3, lte_cost=3, wait_allowed=1, wait_cost=-3), 7) == (ON_WIFI, "actor")
    (sweep,) = draw_episodes(replace(SWEEPS["sweep"], drones=1), {}, 1, (0,))
    assert sweep.fly(old) == sweep.fly(RULES["greedy"])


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
