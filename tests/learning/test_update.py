import numpy as np
import pytest

from uav_runtime.learning.consensus import average
from uav_runtime.learning.network import Network
from uav_runtime.learning.update import Critics, Samples, allowed_routes, critic_rows, step


def network(rng, inputs, hidden, outputs, skip):
    made = Network.random(inputs, hidden, outputs, rng, skip)
    made.vector[:] = rng.normal(0, 0.3, made.vector.size)
    return made


def draw(features=9, hidden=16, skip=False, masks=(1, 3, 5, 7), count=12):
    rng = np.random.default_rng(features)
    actor = network(rng, features, hidden, 3, skip)
    critics = Critics(-0.4, network(rng, features + 3, hidden, 1, skip), network(rng, features + 3, hidden, 3, skip))
    states = critic_rows(rng.normal(size=(count + 1, features)), rng.dirichlet([1, 1, 1]))
    allowed = allowed_routes(rng.choice(masks, count))
    routes = np.array([rng.choice(np.flatnonzero(row)) for row in allowed])
    return actor, critics, Samples(states[:-1], states[1:], allowed, routes, rng.normal(size=count).astype("f4"))


@pytest.mark.parametrize(
    ("features", "hidden", "skip"), [(9, 64, False), (45, 64, True), (2, 1, True), (9, 200, False)]
)
def test_a_step_matches_autograd(features, hidden, skip):
    torch = pytest.importorskip("torch")
    actor, critics, samples = draw(features, hidden, skip)
    networks = actor, critics.value, critics.reward
    theta, v, lam = ({k: torch.tensor(w, requires_grad=True) for k, w in net.layers.items()} for net in networks)

    def run(w, rows):
        rows = torch.tensor(rows)
        return torch.relu(rows @ w["w1"] + w["b1"]) @ w["w2"] + w["b2"] + (rows @ w["skip"] if skip else 0)

    r, route, mu = torch.tensor(samples.reward), torch.tensor(samples.route)[:, None], critics.mean
    value, following = run(v, samples.state)[:, 0], run(v, samples.next_state)[:, 0].detach()
    modelled = run(lam, samples.state).gather(1, route)[:, 0]
    scores = run(theta, samples.observation).masked_fill(~torch.tensor(samples.allowed), -torch.inf)
    log_pi = scores.log_softmax(1).gather(1, route)[:, 0]
    critic_loss = ((r - mu + following - value) ** 2 + (r - modelled) ** 2).mean() / 2
    actor_loss = -((modelled - mu + following - value).detach() * log_pi).mean()
    (0.5 * critic_loss + 0.25 * actor_loss).backward()

    step(actor, critics, samples, critic_step=0.5, actor_step=0.25)
    assert critics.mean == pytest.approx(0.5 * mu + 0.5 * samples.reward.mean(), abs=1e-6)
    for net, weights in zip(networks, (theta, v, lam), strict=True):
        assert any(weight.grad.abs().max() > 1e-3 for weight in weights.values())
        for name, weight in weights.items():
            np.testing.assert_allclose(net.layers[name], (weight - weight.grad).detach(), atol=1e-4)


def test_a_task_with_no_choice_trains_only_the_critics():
    actor, critics, samples = draw(masks=(1, 2, 4))
    before, critics_before = actor.vector.copy(), critics.vector()
    step(actor, critics, samples, 0.01, 0.001)
    assert (actor.vector == before).all()
    assert (critics.vector() != critics_before).any()


def test_averaging_keeps_the_mean_and_converges_on_an_uneven_graph():
    graph = {0: [1, 2, 3, 4], 1: [0], 2: [0], 3: [0, 4], 4: [0, 3, 5], 5: [4]}
    vectors = start = np.random.default_rng(0).normal(size=(6, 10))
    for _ in range(150):
        vectors = np.array([average(vectors[i], [(vectors[j], len(graph[j])) for j in graph[i]]) for i in graph])
    np.testing.assert_allclose(vectors, np.tile(start.mean(0), (6, 1)), atol=1e-5)
