"""What was found and what was not looked at: the edge's results store, the live page and the report.

Each run's records are cut into sections of a few minutes, and each section is digested alone. The live page is sent
the sections that changed; the report holds them all.
"""

from uav_runtime.report.document import write_report

__all__ = ["write_report"]
