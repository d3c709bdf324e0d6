"""DROO (Huang, Bi and Zhang): a network proposes offloading bits for all drones, and a cost model picks among them."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from uav_runtime.learning.network import Floats
from uav_runtime.learning.update import Samples
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_training.papers.baselines.adam import Adam
from uav_training.papers.baselines.baseline import AgentSettings, Baseline
from uav_training.papers.baselines.learners import Agents, LinkReadings, Pretrainer, rate_feature
from uav_training.sim.scenario import Scenario

HIDDEN = (120, 80)
MEMORY, BATCH, TRAIN_EVERY = 1024, 128, 10
LARGEST_GROUP = 50


def quantise(relaxed: Floats) -> Floats:
    """Order-preserving: a row of bits cut at 0.5, then one cut at each entry, those nearest to 0.5 first."""
    cuts = np.append(0.5, relaxed[np.argsort(np.abs(relaxed - 0.5))])[:, None]
    return np.where(cuts > 0.5, relaxed > cuts, relaxed >= cuts).astype(np.float32)


def _layers(vector: Floats, group: int) -> list[Floats]:
    """Views of `vector`, each with its biases as the last row."""
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise((2 * group, *HIDDEN, group))]
    parts = np.split(vector, np.cumsum([rows * columns for rows, columns in shapes[:-1]]))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


class Droo(Agents):
    """Decides centrally, as published, from the rates that each drone last reported. Every task is a frame.

    It learns from its cost model, never from what a task really cost. A fleet larger than the network's is decided
    group by group.
    """

    def start(self) -> None:
        # DROO pretrains by flying as usual, so then it works on the baseline's own arrays and not on copies.
        keep = np.copy if self.collected is None else np.asarray
        vector, self._memory = keep(self.baseline.arrays["network"]), keep(self.baseline.arrays["memory"])
        self._group = group = self._memory.shape[1] // 3
        self._layers, self._optimiser, self._frames = _layers(vector, group), Adam(vector), 0
        self._filled = int(self._memory.any(1).sum())
        groups = -(-self.scenario.drones // group)
        self._inputs = np.full((groups, group, 2), rate_feature(0.0), np.float32)
        self._upload_s = np.full((groups, group), 1e9)  # alone, on the better radio
        self._rtt_s, self._watts = np.zeros((2, groups, group))
        self._radios = np.zeros((groups, group, 2))
        self._capacity = np.ones((groups, group))  # of the better radio, in drones

    def choose(self, drone: int, readings: LinkReadings, state: Floats, mask: int) -> int:
        group, place = index = divmod(drone, self._group)
        radio = self._report(index, readings, mask)
        inputs = self._inputs[group].ravel()
        candidates = quantise(self._forward(inputs)[-1])
        best = candidates[self._costs(candidates, group).argmin()]
        slot = self._filled if self._filled < MEMORY else self.rng.integers(MEMORY)
        self._memory[slot] = np.append(inputs, best)
        self._filled, self._frames = min(self._filled + 1, MEMORY), self._frames + 1
        if self._frames % TRAIN_EVERY == 0:
            self._imitate()
        return WIFI + radio if best[place] and mask >> WIFI + radio & 1 else LOCAL

    def _report(self, index: tuple[int, int], readings: LinkReadings, mask: int) -> int:
        """Note the drone's channel, and return its cheaper radio: 0 for Wi-Fi."""
        scenario = self.scenario
        watts = (scenario.board.wifi_w, scenario.board.lte_w)
        rates = [mbps * (mask >> WIFI + radio & 1) for radio, mbps in enumerate(readings.rate_mbps)]
        upload_s = [8 * scenario.workload.payload_mb / (self.settings.trust * mbps + 1e-9) for mbps in rates]
        times_s = [sum(pair) for pair in zip(upload_s, readings.rtt_s, strict=True)]
        lte_mb = (0.0, scenario.workload.payload_mb)
        radio = min((0, 1), key=lambda at: scenario.cost.of(times_s[at], times_s[at] * watts[at], lte_mb[at]))
        self._inputs[index] = [rate_feature(mbps) for mbps in rates]
        self._upload_s[index], self._rtt_s[index] = upload_s[radio], readings.rtt_s[radio]
        self._watts[index] = watts[radio]
        self._radios[index], self._capacity[index] = (1 - radio, radio), scenario.capacity((WIFI, LTE)[radio])
        return radio

    def _costs(self, candidates: Floats, group: int) -> Floats:
        """Of each row, summed over the drones."""
        work, weights, radios = self.scenario.workload, self.scenario.cost, self._radios[group]
        rivals = np.maximum(candidates @ radios @ radios.T - 1, 0)
        slowdown = np.maximum((1 + self.settings.overlap * rivals) / self._capacity[group], 1)
        air_s = self._upload_s[group] * slowdown + self._rtt_s[group]
        time_s, joules = air_s + work.edge_s, np.minimum(air_s, work.deadline_s) * self._watts[group]
        miss = weights.of_miss(work.deadline_s, 0.0, self.scenario.local_j)
        offloaded = np.where(time_s > work.deadline_s, miss, weights.time * time_s) + weights.energy * joules
        offloaded = offloaded + weights.data * work.payload_mb * radios[:, 1]
        local = weights.of(work.local_s, self.scenario.local_j) if work.local_s <= work.deadline_s else miss
        costs: Floats = (candidates * (offloaded - local)).sum(1)
        return costs

    def _forward(self, inputs: Floats) -> list[Floats]:
        values = [inputs]
        for layer in self._layers:
            sums = values[-1] @ layer[:-1] + layer[-1]
            values.append(1 / (1 + np.exp(-sums.clip(-15, 15))) if layer is self._layers[-1] else np.maximum(sums, 0))
        return values

    def _imitate(self) -> None:
        """One step down the cross-entropy with remembered best candidates."""
        batch = self._memory[self.rng.integers(self._filled, size=BATCH)]
        *values, relaxed = self._forward(batch[:, : 2 * self._group])
        back = (batch[:, 2 * self._group :] - relaxed) / BATCH
        parts: list[Floats] = []
        for layer, below in zip(self._layers[::-1], values[::-1], strict=True):
            parts = [(below.T @ back).ravel(), back.sum(0), *parts]
            back = back @ layer[:-1].T * (below > 0)
        self._optimiser.climb(np.concatenate(parts), self.settings.imitation_step)


class DrooPretrainer(Pretrainer):
    def __init__(self, settings: AgentSettings, scenario: Scenario, rng: Generator) -> None:
        group = min(scenario.drones, LARGEST_GROUP)
        sizes = pairwise((2 * group, *HIDDEN, group))
        network = np.concatenate([rng.normal(0, inputs**-0.5, (inputs + 1) * outputs) for inputs, outputs in sizes])
        memory = np.zeros((MEMORY, 3 * group), np.float32)  # two rates for each drone, then the bits
        self.baseline = Baseline(settings, {"network": network.astype(np.float32), "memory": memory})

    def learn(self, samples: Samples, remaining: float) -> None:
        """It has already learned during the round's flights."""
