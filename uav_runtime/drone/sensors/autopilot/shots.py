"""The pictures that ArduPilot has had a camera take, by its CAMERA_FEEDBACK."""

from collections import deque

from uav_runtime.common.result import Position
from uav_runtime.drone.sensors.autopilot.readings import Shot
from uav_runtime.drone.sensors.autopilot.wire import CameraFeedback

_KEPT = 400  # as long as the track lasts, at a still every 2 s
_WRAP_S = 2**32 / 1e6  # A pin's time is counted from boot, in 32 bits.
_LONGEST_DELAY_S = 3.0  # A shot that seems older is timed by a clock that we do not know.
_USUAL_DELAY_S = 0.1  # the link's, and half of our polling
_SHUTTER_LAG_S = 0.15  # Without a pin on its hot shoe, the time is the trigger's, and the camera takes a while.


class Shots:
    """Of the first camera."""

    def __init__(self) -> None:
        self.recent: deque[Shot] = deque(maxlen=_KEPT)
        self._last: CameraFeedback | None = None

    def receive(self, report: CameraFeedback, now_s: float, boot_at_s: float, boot_unix_s: float | None) -> None:
        """`boot_at_s` and `boot_unix_s` are the autopilot's start, by our clock and by GPS time."""
        last = self._last
        if report.cam_idx or report.flags not in (0, 3, 4):  # The others are video, and a failed exposure.
            return
        if last and (report.time_usec, report.number) == (last.time_usec, last.number):
            return
        self._last = report
        # A shot that a pin saw is timed from boot, and any other by GPS time.
        time_s, uptime_s, by_pin = report.time_usec / 1e6, now_s - boot_at_s, report.completed_captures > 0
        if time_s < 1e8:
            ago_s = (uptime_s - time_s + _USUAL_DELAY_S) % _WRAP_S - _USUAL_DELAY_S
        else:
            ago_s = _USUAL_DELAY_S if boot_unix_s is None else boot_unix_s + uptime_s - time_s
        if not -_USUAL_DELAY_S <= ago_s <= _LONGEST_DELAY_S:
            ago_s = _USUAL_DELAY_S
        numbers = (report.yaw, report.pitch, report.roll, report.alt_msl, report.alt_rel)
        if all(abs(each) < 1e5 for each in numbers):
            position = Position(report.lat / 1e7, report.lng / 1e7, report.alt_msl, report.alt_rel, report.yaw % 360)
            follows_lost = report.number > (last.number if last else 0) + 1
            self.recent.append(
                Shot(now_s - ago_s, 0.0 if by_pin else _SHUTTER_LAG_S, position, numbers[:3], follows_lost)
            )
