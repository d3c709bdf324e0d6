"""The clock speeds that the kernel asked for, from cpufreq. These files are kernel memory and never wait."""

import math
import os
from pathlib import Path

Residency = list[dict[int, int]]  # for each policy, kHz -> time in units of 10 ms


def read_text(path: Path) -> str:
    """A sysfs attribute, or nothing if it cannot be read."""
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(4096).decode(errors="replace").strip("\0 \n")
    except OSError:
        return ""


def read_number(path: Path) -> int | None:
    try:
        return int(read_text(path))
    except ValueError:
        return None


class Clocks:
    """The board's cpufreq policies; there may be none."""

    def __init__(self, sysfs: Path) -> None:
        self._policies = sorted((sysfs / "devices/system/cpu/cpufreq").glob("policy[0-9]*"))
        self._tables = [policy / "stats/time_in_state" for policy in self._policies]
        self.top_khz = max((read_number(policy / "cpuinfo_max_freq") or 0 for policy in self._policies), default=0)
        cores = sum(len(read_text(policy / "related_cpus").split()) for policy in self._policies)
        self.cores = cores or os.cpu_count() or 1

    def residency(self) -> Residency:
        return [parse_time_in_state(read_text(table)) for table in self._tables]

    def requested_khz(self) -> int:
        """The fastest policy's clock now, or 0."""
        return max((read_number(policy / "scaling_cur_freq") or 0 for policy in self._policies), default=0)

    def ceiling_khz(self) -> int:
        """The most that the kernel now allows any policy, or 0. Its thermal governor lowers this."""
        return max((read_number(policy / "scaling_max_freq") or 0 for policy in self._policies), default=0)

    def power_share(self, before: Residency, cap_khz: float = math.inf) -> float | None:
        """A busy core's power since `before`, as a share of that at the top clock: the mean of (f / top)³.

        L cycles at clock f cost k·L·f², and a second of CPU time holds f cycles. Of several policies the fastest
        is taken, since the governor speeds up the one that has the work.
        """
        if self.top_khz <= 0:
            return None
        shares = []
        for old, new in zip(before, self.residency(), strict=True):
            spent = {khz: ticks - old[khz] for khz, ticks in new.items() if khz in old}
            if sum(spent.values()) > 0 and min(spent.values()) >= 0:  # the statistics can be reset
                cubes = sum(ticks * (min(khz, cap_khz) / self.top_khz) ** 3 for khz, ticks in spent.items())
                shares.append(cubes / sum(spent.values()))
        if shares:
            return max(shares)
        khz = self.requested_khz()  # the run was shorter than a tick, or the driver keeps no statistics
        return (min(khz, cap_khz) / self.top_khz) ** 3 if khz > 0 else None


def parse_time_in_state(text: str) -> dict[int, int]:
    """Empty unless every line is a frequency and a time."""
    try:
        return {int(khz): int(ticks) for khz, ticks in map(str.split, text.splitlines())}
    except ValueError:
        return {}
