"""The one definition of a find. A find goes on the map, is saved at once, is sent first and is discarded last."""

from typing import Any


def hits(output: Any) -> list[Any]:
    """What a workload's JSON-like output says is in the picture: its detections, or a classifier's best class."""
    if not isinstance(output, dict):
        return []
    if found := output.get("detections"):
        if isinstance(found, list):
            return found
        return [found if isinstance(found, dict) else {"detections": found}]  # a user's function may return anything
    classes = output.get("classes")
    if classes and isinstance(classes, list) and isinstance(classes[0], dict) and "label" in classes[0]:
        return classes[:1]
    return []


def is_find(output: Any, omitted: bool = False) -> bool:
    """An output that was `omitted`, being too large for the log, may hold anything and so counts as a find."""
    return omitted or bool(hits(output))
