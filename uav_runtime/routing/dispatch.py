"""Moves tasks between the queues, bills their energy and answers each exactly once. It makes no choices of route."""

from collections.abc import Callable, Sequence
from math import inf

from uav_runtime.common.result import Status
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.link import Link
from uav_runtime.routing.local import LocalQueue
from uav_runtime.routing.routes import LOCAL, ON_BOARD, ON_LTE, ROUTE_NAMES, WAIT, plan_name, route_of
from uav_runtime.routing.task import Answer, Command, PutBack, RunLocally, StopLocally, Task, Upload, Withdraw

LATER_STILL = 1.5  # a result that was given up on is taken to have been this many times as late
EDGE_GRACE = 1.2  # run times at the edge vary, so a result is overdue only after this many times the usual one
LONGEST_REST_S = 30.0  # after a spare picture has made way on board, the next waits for one run's time, up to this


def note_delay(task: Task, link: Link, now: float, factor: float = 1.0) -> None:
    """The wait for the task's result has ended. One that sat out an outage says nothing about the next."""
    if task.uploaded_to is link.edge and link.up and link.failed_at < task.uploaded_at and task.times.edge_s:
        link.edge.delayed(link.route, factor * (now - task.prompt_result_at), now)


class Dispatch:
    def __init__(self, links: Sequence[Link], weights: Weights) -> None:
        self.links = links
        self.weights = weights
        self.local = LocalQueue()
        self.commands: list[Command] = []
        self.tasks: dict[int, Task] = {}  # unanswered, oldest first
        self.held_bytes = 0  # of clients' tasks. The backlog bounds its own tries.
        self.try_ended: Callable[[Task, float], Answer | PutBack] = lambda task, now: Answer(task)

    def admit(self, task: Task, max_tasks: int, max_bytes: int, now: float) -> None:
        """Past a bound, the oldest task that nothing has worked on yet is dropped, which may be the new one."""
        self.tasks[task.id] = task
        if task.picture:
            return
        self.held_bytes += task.size
        while len(self.tasks) > max_tasks or self.held_bytes > max_bytes:
            waiting = (old for old in self.tasks.values() if not (old.picture or self._under_way(old)))
            self.answer(next(waiting, task), "dropped", "the drone's task queue is full", None, now)

    def _under_way(self, task: Task) -> bool:
        return task is self.local.running or task.uploaded_to is not None or any(task.acked)

    def make_way(self, task: Task, route: int, needed_s: float, now: float) -> list[Task]:
        """The oldest waiting tasks whose going would free `needed_s` ahead of `task`; none if that cannot be done."""
        link = next((link for link in self.links if link.route == route), None)
        if link is None and task.times.local_s is None:
            return []
        stale = []
        for old in link.queue if link else self.local.queue:
            if old is task:
                break
            work_s = old.unsent(route) / link.rate.bps(now) if link else old.run_s
            in_flight = link is not None and link.up and old is link.queue[0]  # perhaps with nothing acknowledged yet
            hopeless = work_s > old.due_at - now
            if hopeless or not (in_flight or self._under_way(old)):
                stale.append(old)
                needed_s -= work_s
                if needed_s <= 0:
                    return stale
        return []

    def move(self, task: Task, plan: int, now: float) -> None:
        added, removed = plan & ~task.plan, task.plan & ~plan
        task.plan = plan
        if removed & ON_BOARD:
            self._leave_board(task, now)
        # An edge that has the whole payload would still run it, so one that the plan leaves is told to forget it.
        deserted = task.uploaded_to.routes if task.uploaded_to and not plan & task.uploaded_to.routes else 0
        for link in self.links:
            if removed & link.bit:
                if now > task.edge_due_at:
                    note_delay(task, link, now, LATER_STILL)
                link.withdraw(task, now)
                forget = task.status is not None or bool(deserted & link.bit)
                self.commands.append(Withdraw(link.route, task, forget))
            elif added & link.bit:
                self._upload(task, link, now)
        if deserted and task.status is None:
            self._reset_upload(task, deserted)
        if added & ON_BOARD:
            queue = self.local.queue
            queue.append(task)
            if len(queue) > 1 and queue[-2].due_at > task.due_at:
                queue.sort(key=lambda waiting: waiting.due_at)
            if self.local.ready:
                self.run_next(now)
            elif not task.spare:
                self.clear_board(now)

    def clear_board(self, now: float) -> None:
        """Stop the run on board, if it is of a spare picture."""
        local = self.local
        if (task := local.running) and task.spare and not local.stopping:
            local.rests_until = now + min(task.run_s, LONGEST_REST_S)
            if task.plan == ON_BOARD:
                task.made_way = True
                self.answer(task, "dropped", "it made way on board", None, now)
            elif task.status is None:
                self.move(task, task.plan & ~ON_BOARD, now)
            else:  # It was left running to be timed.
                self._stop_local(task, now)

    def hasten(self, task: Task, due_at: float, now: float) -> None:
        """Give the task another deadline, and its place in the queues for that."""
        task.due_at, task.deadline_s = due_at, due_at - task.submitted_at
        self.local.queue.sort(key=lambda waiting: waiting.due_at)
        for link in self.links:
            link.bill(now)
            link.queue.sort(key=lambda waiting: waiting.due_at)

    def _upload(self, task: Task, link: Link, now: float) -> None:
        if task.unsent(link.route):
            link.join(task, now)
        self.commands.append(Upload(link.route, task))

    def uploaded(self, task: Task, by: Link, now: float) -> None:
        for link in self.links:
            if not task.unsent(link.route):
                link.leave(task, now)
        if task.uploaded_to is None:
            run_s, delay_s = by.edge.run_s(task.times, task.deadline_s, now), by.edge.delay_s(by.route, now)
            task.uploaded_to, task.uploaded_at, task.prompt_result_at = by.edge, now, now + by.edge.wait_s + run_s
            task.edge_due_at = now + by.edge.wait_s + EDGE_GRACE * (run_s + delay_s) + by.rtt_s / 2

    def _reset_upload(self, task: Task, routes: int) -> None:
        if routes & ON_LTE:
            task.lte_forgotten, task.lte_reached = task.lte_bytes, 0
        task.acked = [0 if routes >> route & 1 else held for route, held in enumerate(task.acked)]
        if task.uploaded_to and not task.uploaded_to.routes & ~routes:
            task.uploaded_to, task.edge_due_at = None, inf

    def restart_upload(self, task: Task, routes: int, now: float) -> None:
        """The edge that `routes` reach holds nothing of the task any more."""
        links = [link for link in self.links if task.plan & routes & link.bit]
        self._reset_upload(task, routes)
        for link in links:
            link.leave(task, now)
            self.commands.append(Withdraw(link.route, task, forget=False))
            self._upload(task, link, now)

    def run_next(self, now: float) -> None:
        local = self.local
        local.running, local.ready, local.since = local.queue.pop(0), False, now
        self.commands.append(RunLocally(local.running))

    def _leave_board(self, task: Task, now: float) -> None:
        local = self.local
        if task in local.queue:
            local.queue.remove(task)
        elif local.running is task and not local.stopping:
            task.local_j += task.times.local_w * (now - local.since)
            if not (task.measuring and task.status == "ok"):
                self._stop_local(task, now)

    def _stop_local(self, task: Task, now: float) -> None:
        local = self.local
        if task.times.local_s is not None or now >= task.due_at:
            task.times.cut_short(now - local.since, now)
        local.stopping, local.since = True, now
        self.commands.append(StopLocally())

    def local_ended(self, now: float) -> tuple[Task, bool]:
        """The task that was running, and whether it still wants the outcome."""
        local = self.local
        task = local.running
        assert task is not None
        wanted = not local.stopping and task.status is None
        local.running, local.stopping, local.since = None, False, now
        if wanted:
            task.plan &= ~ON_BOARD
        return task, wanted

    def answer(self, task: Task, status: Status, error: str | None, route: int | None, now: float) -> None:
        del self.tasks[task.id]
        self.held_bytes -= 0 if task.picture else task.size
        task.status, task.error, task.route = status, error, route
        task.latency_s = now - task.submitted_at
        for link in self.links:
            if link.route == route:
                link.leave(task, now)
                task.plan &= ~link.bit
            elif task.acked[link.route]:
                task.plan |= link.bit  # Withdrawing it tells the edge to let go of those bytes.
        if task.plan:
            self.move(task, WAIT, now)
        energy_j = task.radio_j + task.local_j
        charged_mb = self.links[-1].charged_mb(task.lte_bytes) if self.links else 0.0
        if status in ("ok", "failed"):
            task.cost = self.weights.of(task.latency_s, energy_j, charged_mb)
        else:
            task.cost = self.weights.of_miss(task.deadline_s, energy_j, task.run_s * task.times.local_w, charged_mb)
        self.commands.append(self.try_ended(task, now) if task.picture else Answer(task))

    def next_due_at(self) -> float:
        running = self.local.running
        due_at = running.due_at if running and not self.local.stopping else inf
        for task in self.tasks.values():
            if task.due_at < due_at:
                due_at = task.due_at
        return due_at

    def expire(self, now: float) -> None:
        for task in [task for task in self.tasks.values() if now >= task.due_at]:
            if task.plan:
                route = LOCAL if task.plan & ON_BOARD else route_of(task.plan)
                self.answer(task, "expired", self._why_late(task), None, now)
                task.route = route
            else:
                why = f"no route could meet its {task.deadline_s:.3g} s deadline (a local run takes {task.run_s:.3g} s)"
                self.answer(task, "dropped", why, None, now)
        running = self.local.running
        if running and not self.local.stopping and now >= running.due_at:  # It was left running to be timed.
            self._stop_local(running, now)

    def _why_late(self, task: Task) -> str:
        down = [ROUTE_NAMES[link.route] for link in self.links if task.plan & link.bit and not link.up]
        if task is self.local.running:
            state = "it was still running on board"
        elif down:
            state = f"{' and '.join(down)} did not reach the edge"
        elif task.uploaded_to:
            state = "the edge had it but had not answered"
        else:
            state = f"it was still waiting for {plan_name(task.plan)}"
        return f"the deadline passed: {state}"
