"""What the edge refuses, keeps and lets go of."""

import pytest

from uav_runtime.protocol import receiver as limits
from uav_runtime.protocol.framing import FrameError
from uav_runtime.protocol.radio_frames import Cancel, Chunk, Done, Forgot, Offer
from uav_runtime.protocol.receiver import TOO_LATE, DroneTasks, Receiver, SendReply, StopRun


class OneDrone:
    """A receiver with one worker. Its listeners are the links' names."""

    def __init__(self):
        self.receiver, self.tasks = Receiver(1, ["echo"]), DroneTasks("drone")

    def offer(self, number, link="wifi", size=10, workload="echo", slack_s=5.0):
        self.receiver.offer(self.tasks, Offer(number, workload, size, slack_s), link, 0.0)
        return self.tasks.unanswered.get(number)

    def upload(self, number, slack_s=5.0):
        self.receiver.arrived(task := self.offer(number, slack_s=slack_s), False, task.size, 0.0)
        return task

    def start(self, number):
        task = self.upload(number)
        assert self.receiver.start_next(0.0) is task
        return task

    def run(self, number, output=b"result", run_s=1.0):
        self.receiver.finished(self.start(number), run_s, output, None, 0.0)
        self.receiver.commands.clear()

    def reply(self):
        (command,) = self.receiver.commands
        return command.head


@pytest.fixture
def edge():
    return OneDrone()


def test_an_unknown_workload_is_refused_by_name(edge):
    assert edge.offer(1, workload="other") is None
    assert "'other'" in edge.reply().why and edge.receiver.held_bytes == 0


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_HELD_BYTES", 20), ("MAX_HELD_BYTES_PER_DRONE", 20), ("MAX_TASKS_PER_DRONE", 2)]
)
def test_an_offer_past_a_limit_is_refused(edge, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    assert edge.offer(1) and edge.offer(2) and not edge.offer(3)
    assert "as many tasks as it can" in edge.reply().why


def test_a_task_that_the_queue_would_make_late_is_refused_before_it_is_sent(edge):
    edge.run(1)
    edge.start(2)
    assert edge.offer(3, slack_s=1.5) is None and "too busy" in edge.reply().why


def test_a_task_offered_with_two_sizes_breaks_the_protocol(edge):
    edge.offer(1)
    with pytest.raises(FrameError, match="two sizes"):
        edge.offer(1, size=11)


def test_an_offer_that_builds_on_more_than_has_come_is_told_so(edge):
    edge.receiver.arrived(edge.offer(1), False, 4, 0.0)
    edge.receiver.offer(edge.tasks, Offer(1, "echo", 10, 5.0, front=5), "lte", 0.0)
    assert edge.receiver.commands == [SendReply(["lte"], Forgot(1))]


@pytest.mark.parametrize(("sent", "size"), [(1, 2), (0, 11)], ids=["after a gap", "past the end"])
def test_a_chunk_out_of_place_breaks_the_protocol(edge, sent, size):
    edge.offer(1)
    with pytest.raises(FrameError, match="out of place"):
        edge.receiver.place(edge.tasks, Chunk(1, sent), size, False, "wifi")


def test_a_late_chunk_cannot_write_into_a_whole_payload(edge):
    edge.upload(1)
    assert edge.receiver.place(edge.tasks, Chunk(1, 0), 5, False, "wifi") is None


def test_a_run_is_stopped_only_when_both_links_have_cancelled(edge):
    task = edge.start(1)
    edge.offer(1, "lte")
    edge.receiver.cancel(edge.tasks, Cancel(1, True), "wifi")
    assert not edge.receiver.commands
    edge.receiver.cancel(edge.tasks, Cancel(1, True), "lte")
    assert not edge.receiver.finished(task, 0.1, b"result", None, 0.1)
    assert edge.receiver.commands == [StopRun(task)] and not edge.receiver.queue.running


def test_a_task_whose_worker_died_is_handed_back(edge):
    edge.receiver.crashed(edge.start(1), "it died", 0.1)
    assert edge.reply().crashed and edge.receiver.held_bytes == 0


def test_a_task_that_expires_in_the_queue_is_handed_back(edge):
    edge.upload(1)
    edge.receiver.expire(edge.tasks, 5.1)
    assert edge.reply().why == TOO_LATE and not edge.receiver.queue.waiting


def test_a_task_that_would_be_late_gives_its_worker_to_the_next(edge):
    edge.run(1)
    edge.upload(2)
    later = edge.upload(3, slack_s=9.0)
    assert edge.receiver.start_next(4.5) is later
    assert (edge.reply().task, edge.reply().why) == (2, TOO_LATE)


def test_only_the_latest_results_are_kept(edge):
    for number in range(limits.KEPT_RESULTS + 1):
        edge.run(number)
    assert edge.offer(0) and not edge.offer(1)
    assert edge.receiver.commands == [SendReply(["wifi"], Done(1, 1.0, 0.0), b"result")]


def test_a_large_result_is_not_kept(edge):
    edge.run(1, bytes(limits.KEPT_RESULT_BYTES + 1))
    assert edge.offer(1) and not edge.receiver.commands
