"""The edge's Prometheus metrics."""

from collections.abc import Callable, Mapping

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client import generate_latest as render

from uav_runtime.workloads.channel import WorkloadInfo

RUN_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._series: dict[tuple[str, str], tuple[Counter, Histogram]] = {}
        ProcessCollector(registry=registry)
        self.handed_back = Counter("uav_edge_handed_back", "Tasks given back to their drone", registry=registry)
        turns = Counter("uav_edge_turns", "Verdicts on claims for a shared radio", ["verdict"], registry=registry)
        self.turns = {verdict: turns.labels(verdict) for verdict in ("hold", "go", "back")}
        self._tasks = Counter("uav_edge_tasks", "Tasks run", ["workload", "outcome"], registry=registry)
        self._bytes = Counter("uav_edge_payload_bytes", "Size of the tasks run", registry=registry)
        labels = ["workload", "provider", "failed_provider"]
        self._providers = Gauge("uav_edge_provider", "What runs each model", labels, registry=registry)
        self._run_s = Histogram(
            "uav_edge_run_seconds", "Time in a worker", ["workload"], buckets=RUN_BUCKETS_S, registry=registry
        )

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(f"uav_edge_{name}", meaning, registry=self._registry).set_function(read)

    def ran(self, workload: str, outcome: str, size: int, run_s: float) -> None:
        if (series := self._series.get((workload, outcome))) is None:  # `labels` is slow
            series = self._series[workload, outcome] = (
                self._tasks.labels(workload, outcome),
                self._run_s.labels(workload),
            )
        series[0].inc()
        series[1].observe(run_s)
        self._bytes.inc(size)

    def page(self, workloads: Mapping[str, WorkloadInfo]) -> tuple[str, str]:
        self._providers.clear()  # A worker that restarts may get another.
        for name, info in workloads.items():
            if info.provider:
                self._providers.labels(name, info.provider, info.failed_provider or "").set(1)
        return CONTENT_TYPE_LATEST, render(self._registry).decode()
