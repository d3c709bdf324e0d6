"""The router's promises hold whatever order events come in."""

from math import inf, isfinite

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.routing.sweeping import still_at
from uav_runtime.routing.backlog.choice import LOOK_FEATURES
from uav_runtime.routing.backlog.rules import BASELINES, BacklogRules
from uav_runtime.routing.cost import FIELD_WEIGHTS, Weights
from uav_runtime.routing.observation import FEATURES
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.router import MAX_TASKS, Router
from uav_runtime.routing.routes import LOCAL, LTE, ON_BOARD, WIFI
from uav_runtime.routing.task import (
    Announce,
    Answer,
    Load,
    Probe,
    PutBack,
    Redial,
    RunLocally,
    Shrink,
    StopLocally,
    Upload,
    Withdraw,
)

MAX_BYTES = 12_000_000
picks = st.integers(0, 1000)


class Whim:
    """A policy that takes whichever allowed route it is told to."""

    pick = 0

    def choose(self, observation, mask):
        assert len(observation) == len(FEATURES)
        assert all(isfinite(value) and abs(value) <= 3.5 for value in observation)
        plans = [1 << route for route in range(3) if mask >> route & 1]
        return plans[self.pick % len(plans)], "whim"

    def choose_look(self, choice):
        features = choice.features()
        assert len(features) == len(LOOK_FEATURES)
        assert all(isfinite(value) and abs(value) <= 3.5 for value in features)
        plans = [0, *(1 << route for route in range(3) if choice.mask >> route & 1)]
        return plans[self.pick % len(plans)], "whim"


class AnyOrder(RuleBasedStateMachine):
    router = None

    @initialize(
        routes=st.sampled_from([(WIFI, LTE)] * 3 + [(WIFI,), (LTE,), ()]),
        mechanisms=st.just(Mechanisms()) | st.builds(Mechanisms, *[st.booleans()] * 5),
        weights=st.sampled_from([Weights(), Weights(1, 0), Weights(0, 1), *[FIELD_WEIGHTS] * 3]),
        connected=st.booleans(),
        two_edges=st.booleans(),
        shrinkable=st.sampled_from(["", "a", "ab"]),
        rules=st.sampled_from([BacklogRules()] * 4 + list(BASELINES.values())),
    )
    def start(self, routes, mechanisms, weights, connected, two_edges, shrinkable, rules):
        watts = dict.fromkeys(routes, 1.0)
        self.router = Router(Whim(), watts, 4.6, weights, mechanisms, MAX_BYTES, routes, list(shrinkable), rules, ["a"])
        self.pictures, self.loading, self.tries, self.final, self.provisional, self.removed = [], [], [], [], [], set()
        self.north_m = 0.0
        self.claims, self.shrinking = {}, False
        self.now, self.tasks, self.answered, self.worker, self.probes = 0.0, [], set(), "ready", set()
        for route in routes if connected else ():
            self.router.link_up(route, route if two_edges else 1, ["a", "b"], 0.02, 0.0)

    def obey(self):
        for command in self.router.commands:
            match command:
                case Load(picture):
                    assert picture not in self.loading and picture not in self.final
                    self.loading.append(picture)
                case PutBack(task):
                    self.tries.remove(task.context)
                case Answer(task) if task.picture:
                    self.tries.remove(task.context)
                    assert task.picture not in self.final and task.picture not in self.removed
                    assert task.status == "ok" or (task.status == "failed" and not task.light)
                    assert not task.light or (task.workload == "a" and task.picture not in self.provisional)
                    (self.provisional if task.light else self.final).append(task.picture)
                case Answer(task):
                    assert not task.light
                    assert task.id not in self.answered
                    assert task.latency_s <= task.deadline_s + 1e-6
                    assert isfinite(task.cost) and task.radio_j >= 0 and task.local_j >= 0
                    assert (task.error is None) == (task.status == "ok") and task.error != ""
                    self.answered.add(task.id)
                case RunLocally(task):
                    assert task.id not in self.answered and task.pinned in (None, LOCAL)
                    assert self.worker == "ready"
                    self.worker, self.shrinking = "running", False
                case Shrink(task):
                    assert self.worker == "ready" and task.pinned != LOCAL
                    self.worker, self.shrinking = "running", True
                case StopLocally():
                    assert self.worker == "running"
                    self.worker = "stopping"
                case Upload(route, task):
                    assert task.id not in self.answered and task.pinned in (None, route)
                    if task.picture and route == LTE and task.pinned is not None:
                        assert task.picture.first_look, "only a first look is worth data"
                case Withdraw(_, task):
                    assert task.id not in self.answered
                case Announce(route, claim):
                    assert all(value >= 0 for value in claim)
                    self.claims[route] = claim.number
                case Probe(route, padding):
                    assert route not in self.probes and not (padding and route == LTE)
                    self.probes.add(route)
                case Redial(route):
                    self.probes.discard(route)
                    self.router.link_down(route, self.now)
        self.router.commands.clear()

    def link(self, pick, connected=True):
        links = [link for link in self.router.links if link.connected == connected]
        return links[pick % len(links)] if links else None

    @rule(
        workload=st.sampled_from("ab"),
        size=st.sampled_from([1, 300_000, 300_000, 5_000_000]),
        deadline_s=st.sampled_from([0.01, 1.0, 1.0, 10.0]),
        pinned=st.sampled_from([None] * 6 + [LOCAL, WIFI, LTE]),
        count=st.sampled_from([1] * 8 + [2, 2, 5, 5, 20]),
        pick=picks,
    )
    def submit(self, workload, size, deadline_s, pinned, count, pick):
        self.router.policy.pick = pick
        for _ in range(count):
            self.tasks.append(self.router.submit(workload, size, deadline_s, self.now, pinned))
            self.obey()

    @rule(
        workload=st.sampled_from("ab"),
        size=st.sampled_from([1, 300_000, 5_000_000]),
        age_s=st.sampled_from([0.0, 0.0, 0.0, 22.0, 130.0, None]),
        step_m=st.sampled_from([0.0, 20.0, 20.0, 100.0, None]),
        count=st.sampled_from([1, 1, 3, 8]),
        pick=picks,
    )
    def add(self, workload, size, age_s, step_m, count, pick):
        self.router.policy.pick = pick
        for _ in range(count):
            self.north_m += step_m or 0.0
            taken_at = None if age_s is None else self.now - age_s
            footprint = None if step_m is None else still_at(self.north_m)
            self.pictures.append(self.router.add(workload, size, self.now, taken_at, footprint))
            self.obey()

    @precondition(lambda self: self.loading)
    @rule(readable=st.sampled_from([True] * 5 + [False]))
    def load(self, readable):
        for picture in self.loading[:]:
            self.loading.remove(picture)
            if not readable:
                self.router.not_loaded(picture, self.now)
            else:
                self.tries += [] if picture in self.removed else [picture]
                self.router.loaded(picture, picture, self.now)
            self.obey()

    @precondition(lambda self: self.pictures)
    @rule(which=picks, event=st.sampled_from(["remove", "blind", "found", "new_flight", "landed"]))
    def tell_backlog(self, which, event):
        picture = self.pictures[which % len(self.pictures)]
        if event in ("new_flight", "landed"):
            getattr(self.router, event)(self.now)
        elif event == "remove" or picture in self.final or picture in self.provisional:
            self.removed |= {picture} if event == "remove" and picture not in self.final else set()
            getattr(self.router, event)(picture, self.now)

    @rule(seconds=st.sampled_from([0.001, 0.03, 0.1, 0.45, 4.0]))
    def wait(self, seconds):
        end, ticks = self.now + seconds, 0
        while self.router.wake_at <= end:
            self.now = max(self.now, self.router.wake_at)
            self.router.tick(self.now)
            assert self.router.wake_at > self.now, "a tick must never ask for another at once"
            self.obey()
            ticks += 1
        assert ticks <= 10 + 50 * seconds + len(self.tasks) + 2 * len(self.pictures)
        self.now = end

    @precondition(lambda self: self.worker != "ready")
    @rule(outcome=st.sampled_from([(None, False)] * 3 + [("raised", False), ("died", True)]), at_once=st.booleans())
    def work(self, outcome, at_once):
        if self.worker != "restarting":
            self.worker = "restarting"
            if self.shrinking:
                self.router.shrunk(None if outcome[0] else 60_000, 0.02, 0.1, self.now, outcome[0] == "raised")
            else:
                self.router.local_done(0.4, 1.8, self.now, *outcome)
            self.obey()
            if not at_once:
                return
        self.worker = "ready"
        self.router.worker_ready(self.now)

    @rule(pick=picks, edge=st.sampled_from([1, 1, 2]), workloads=st.sampled_from(["ab", "ab", "a"]))
    def connect(self, pick, edge, workloads):
        if link := self.link(pick, connected=False):
            self.router.link_up(link.route, edge, list(workloads), 0.03, self.now)

    @rule(pick=picks)
    def disconnect(self, pick):
        if link := self.link(pick):
            self.probes.discard(link.route)
            self.router.link_down(link.route, self.now)

    @rule(pick=picks, share=st.sampled_from([0.1, 0.6, 1.0]))
    def acknowledge(self, pick, share):
        if (link := self.link(pick)) and link.queue:
            task = link.queue[0]
            held = task.acked[link.route] + round(share * task.unsent(link.route))
            self.router.acked(link.route, task.id, held, self.now)

    @rule(pick=picks, which=picks, event=st.sampled_from(["done", "done", "failed", "refused", "forgot", "late ack"]))
    def hear_from_edge(self, pick, which, event):
        """Also about tasks that have been answered or moved since."""
        tasks = self.tasks[-4:] + [task for task in self.router.tasks.values() if task.picture]
        if (link := self.link(pick)) and tasks:
            task, router = tasks[which % len(tasks)], self.router
            if event == "refused":
                router.edge_refused(link.route, task.id, "busy", 0.5, self.now)
            elif event == "forgot":
                router.edge_forgot(link.route, task.id, self.now)
            elif event == "late ack":
                router.acked(link.route, task.id, task.size, self.now)
            else:
                router.edge_done(link.route, task.id, 0.02, 0.0, self.now, None if event == "done" else "corrupt")

    @rule(pick=picks)
    def answer_probe(self, pick):
        if (link := self.link(pick)) and link.route in self.probes:
            self.probes.remove(link.route)
            self.router.probed(link.route, 0.02, 0.004, 0.0, self.now)

    @rule(pick=picks, wait_s=st.sampled_from([0.0, 0.2, 0.2, 5.0, None]), stale=st.sampled_from([0, 0, 0, 1]))
    def hear_verdict(self, pick, wait_s, stale):
        if (link := self.link(pick)) and link.route in self.claims:
            self.router.others_claim(link.route, (wait_s or 0.0, 0.0), self.now)
            self.router.turn(link.route, self.claims[link.route] - stale, wait_s, self.now)

    @rule(which=picks)
    def abandon(self, which):
        if self.tasks:
            self.router.abandon(self.tasks[which % len(self.tasks)], "the client left", self.now)

    @invariant()
    def queues_hold_only_live_tasks(self):
        self.obey()
        live = self.router.tasks
        unrouted = [task for task in self.tasks if not task.id]
        assert len(unrouted) <= 1 and all(self.router.wake_at <= task.due_at for task in unrouted)
        clients = [task for task in live.values() if not task.picture]
        assert {task.id for task in clients} == {task.id for task in self.tasks if task.id} - self.answered
        assert len(clients) <= MAX_TASKS and sum(task.size for task in clients) <= MAX_BYTES
        assert len(self.tries) == len(set(self.tries)) <= 8
        waiting = set(self.pictures) - set(self.final) - self.removed
        backlog = self.router.backlog
        assert (backlog.pictures, backlog.bytes) == (len(waiting), sum(picture.size for picture in waiting))
        assert backlog.late_m2(self.now) >= 0 and (backlog.needs_s(self.now) or 0) >= 0
        assert self.router.wake_at <= min((task.due_at for task in live.values()), default=inf)
        local = self.router.local
        for queue, bit in [(local.queue, ON_BOARD), *((link.queue, link.bit) for link in self.router.links)]:
            assert len(set(queue)) == len(queue)
            assert all(task.id in live and task.plan & bit for task in queue)
        assert all(link.queue and link.connected for link in self.router.links if link.held)
        assert not (local.ready and local.queue)
        for task in live.values():
            assert not task.plan & ON_BOARD or task in local.queue or (task is local.running and not local.stopping)
            for link in self.router.links:
                assert (task in link.queue) == bool(task.plan & link.bit and task.unsent(link.route))

    def teardown(self):
        if self.router:
            self.obey()
            self.wait(10.001)
            assert self.answered == {task.id for task in self.tasks}
            assert self.worker != "running" or self.pictures, "a run that nobody waits for is stopped by its deadline"
            self.drain()

    def drain(self):
        """With no radio at all, the board ends the backlog."""
        while self.link(0):
            self.disconnect(0)
        self.router.policy.pick = 0
        self.router.landed(self.now)
        for _ in range(300):
            self.obey()
            if not self.router.backlog.pictures:
                break
            self.load(True)
            if self.worker == "ready":
                self.wait(4.0)
            else:
                self.work((None, False), True)
        assert set(self.final) == set(self.pictures) - self.removed


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(stateful_step_count=40)
