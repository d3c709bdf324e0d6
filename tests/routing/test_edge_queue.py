import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.routing.edge_queue import MAX_WAITING_PER_DRONE, EdgeQueue, QueuedTask


def offer(queue, drone, due_at=1e9):
    job = QueuedTask(drone, "detect", 300_000, due_at)
    if (why := queue.refusal(job, 0.0)) is None:
        queue.add(job)
    return why


@pytest.fixture
def queue():
    """One worker, known to take 0.1 s a job."""
    queue = EdgeQueue(1)
    offer(queue, "first")
    queue.finished(queue.start_next(0.0), 0.1)
    return queue


def test_a_flooding_drone_mostly_delays_itself(queue):
    for _ in range(20):
        offer(queue, "flood")
    assert queue.wait_s("flood", 0.0) == pytest.approx(2.0)
    assert queue.wait_s("quiet", 0.0) == pytest.approx(0.1)
    offer(queue, "quiet")
    assert [queue.start_next(0.0).drone for _ in range(3)] == ["flood", "quiet", "flood"]


def test_a_job_that_would_be_late_is_handed_back_unless_the_edge_is_idle(queue):
    assert offer(queue, "a", due_at=0.01) is None
    assert "too busy" in offer(queue, "b", due_at=0.15)
    assert offer(queue, "b", due_at=0.25) is None


def test_each_drones_queue_is_bounded(queue):
    refusals = [offer(queue, "a") for _ in range(MAX_WAITING_PER_DRONE + 1)]
    assert not any(refusals[:-1]) and "full" in refusals[-1]
    assert offer(queue, "b") is None


@given(st.lists(st.tuples(st.sampled_from(["add", "add", "start", "remove"]), st.integers(0, 3))))
def test_every_job_leaves_once_and_each_drones_in_order(steps):
    queue, waiting = EdgeQueue(2), []
    for action, number in [*steps, *[("start", 0)] * len(steps)]:
        if action == "add":
            waiting.append(QueuedTask(number, "detect", 1, 1e9))
            queue.add(waiting[-1])
        elif action == "remove" and waiting:
            queue.remove(waiting.pop(number % len(waiting)))
        elif job := queue.start_next(0.0):
            assert job is next(other for other in waiting if other.drone == job.drone)
            waiting.remove(job)
            queue.finished(job, 0.1)
        assert queue.waiting == len(waiting)
    assert not waiting and queue.wait_s(0, 0.0) == 0
