"""What a picture's file system says of it. The client imports this, so it needs no library."""

import os


def arrival_time_s(status: os.stat_result) -> float | None:
    """When a file was put where it is, by this computer's wall clock. Unlike its modification time, no copy keeps it.

    None on a camera's own card: FAT has no such time, and shows the camera's in its place, in steps of 10 ms or more.
    """
    return status.st_ctime if status.st_ctime_ns % 10_000_000 else None


def shown_name(name: str | os.PathLike[str]) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")
