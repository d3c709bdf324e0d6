"""The shortest-first rule."""

from collections.abc import Sequence

from uav_runtime.scheduling.base import Decision, Grant, HandBack, Job, book, shortest_first

# An offloaded job also delays later arrivals, so it has to win by a margin: without one, the line grows until
# offloading saves nothing. Both weights come from a grid search over the paper's job sets and the survey's.
QUEUEING_MARGIN = 2.0  # per second that the job spends in line
HOLDING_MARGIN = 0.5  # per second that it holds the uplink or the server, whichever is longer


class ShortestFirst:
    """Lines the jobs up, shortest first, and hands back any that gains too little from its place in the line."""

    def __init__(self, margins: bool = True) -> None:
        self._margins = margins

    def decide(self, jobs: Sequence[Job], uplink_busy_s: float, server_busy_s: float) -> Decision:
        busy_s = uplink_busy_s, server_busy_s
        for index in shortest_first(jobs):
            job = jobs[index]
            busy_s = _, finish_s = book(job, *busy_s)
            queueing_s = finish_s - job.upload_s - job.edge_s
            margin_s = QUEUEING_MARGIN * queueing_s + HOLDING_MARGIN * max(job.upload_s, job.edge_s)
            if finish_s + self._margins * margin_s >= job.local_s:
                return HandBack(index)
            if uplink_busy_s <= 0:
                return Grant(index)
        return None
