"""The one definition of a find. A find goes on the map, is saved at once, is sent first and is discarded last."""

from uav_runtime.common.detections import detections_in


def is_find(output: object, omitted: bool = False) -> bool:
    """An output that was `omitted`, being too large for the log, may hold anything and so counts as a find."""
    return omitted or bool(detections_in(output, most=1))
