import numpy as np
import pytest

pytest.importorskip("pettingzoo", reason="needs the train extra")
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.utils import parallel_to_aec

from uav_runtime.common.errors import UserError
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_training.environment import parallel_env
from uav_training.sim.mechanisms import FIXED

KINDS = [
    {"duration_s": 10},
    {"scenario": "paper", "channel": "paper", "observation": "paper", "mechanisms": FIXED, "duration_s": 60},
]


def play(env, route, seed=1):
    """The episode's rewards by step and drone."""
    env.reset(seed=seed)
    rewards = []
    while env.agents:
        rewards.append(list(env.step(dict.fromkeys(env.agents, route))[1].values()))
    return np.array(rewards)


@pytest.mark.parametrize("options", KINDS)
def test_it_passes_pettingzoos_own_tests(options):
    parallel_api_test(parallel_env(**options))
    parallel_seed_test(lambda: parallel_env(**options))
    api_test(parallel_to_aec(parallel_env(**options)))
    seed_test(lambda: parallel_to_aec(parallel_env(**options)))


def test_a_seed_decides_the_whole_episode():
    env = parallel_env(duration_s=10)
    assert np.array_equal(play(env, WIFI), play(env, WIFI))
    assert not np.array_equal(play(env, WIFI), play(env, WIFI, seed=None))


@pytest.mark.parametrize("route", [LOCAL, WIFI, LTE])
def test_actions_route_the_tasks_and_rewards_add_up_to_the_yardstick(route):
    env = parallel_env(duration_s=20, mechanisms=FIXED)
    rewards = play(env, route)
    outcome = env.fleet.run()
    assert set(outcome.route) - {-1} == {route}
    assert -rewards.sum() == pytest.approx(outcome.cost.sum(), rel=0.01)


def test_rewards_count_the_shrinking(tmp_path):
    work = "payload_mb = 3.5\ngap_s = [2, 6]\ndeadline_s = 10\nlocal_s = 6\nedge_s = 0.3"
    (path := tmp_path / "mine.toml").write_text(f"drones = 2\n[workload]\n{work}\nshrink = {{kept = 0.1, run_s = 0.2}}")
    env = parallel_env(path, duration_s=60)
    rewards = play(env, LTE)
    assert any(task.shrink_s for drone in env.fleet.drones for task in drone.tasks)
    assert -rewards.sum() == pytest.approx(env.fleet.run().cost.sum(), rel=0.01)


def test_misuse_is_named():
    with pytest.raises(UserError, match="channel must be 'model' or 'paper'"):
        parallel_env(channel="papr")
    with pytest.raises(UserError, match="above 0"):
        parallel_env(step_s=0)
    env = parallel_env(duration_s=5)
    with pytest.raises(UserError, match="reset"):
        env.step({})
    env.reset()
    with pytest.raises(UserError, match="drone_0 needs an action"):
        env.step(dict.fromkeys(env.agents, 3))
