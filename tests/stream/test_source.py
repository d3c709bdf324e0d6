from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig, load_config
from uav_runtime.config.stream_source import has_password, resolve_source, shown_source

FOLDER = Path("/fleet/drone")


@pytest.mark.parametrize(
    ("typed", "resolved"),
    [
        (0, "/dev/video0"),
        ("2", "/dev/video2"),
        ("v4l2:///dev/video1", "/dev/video1"),
        ("/dev/v4l/by-path/pci-0000:00:14.0-usb-0:1:1.0-video-index0",) * 2,
        ("flight 14:30.mp4", "/fleet/drone/flight 14:30.mp4"),
        ("~/a.mp4", str(Path.home() / "a.mp4")),
        ("file:///tmp/my%20flight.mp4", "/tmp/my flight.mp4"),
        (" RTSP://Camera:8554/Main.264 ", "rtsp://Camera:8554/Main.264"),
        ("udp://@:5600", "udp://:5600"),
        ("tcp://[::1]:8554?listen=1",) * 2,
        ("rtsp://admin:p@ss word@camera/live", "rtsp://admin:p%40ss%20word@camera/live"),
        ("rtsp://admin:a#b/c?@camera/live", "rtsp://admin:a%23b%2Fc%3F@camera/live"),
        ("http://admin:p%40ss@camera/video?mail=a@b.org",) * 2,
    ],
)
def test_sources_are_taken_as_people_type_them(typed, resolved):
    assert resolve_source(typed, FOLDER) == resolved


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("rtmp://admin:hunter2@camera/live", "rtmp:// cannot be read"),
        ("admin:hunter2@192.168.1.9/live", "give a URL"),
        ("rtsp:/admin:hunter2@camera", "give a URL"),
        ("192.168.1.9:554/user=admin&password=hunter2", "give a URL"),
        ("camera.local/video?pwd=hunter2", "give a URL"),
        ("rtspsrc location=rtsp://admin:hunter2@camera ! decodebin", "give a URL"),
        ("rtsp://admin:hunter2", "malformed"),
        ("rtsp://admin:12/hunter2@camera", "unclear where the password ends"),
        ("rtsp://admin:hunter2@/live", "no host"),
        ("udp://127.0.0.1", "needs a port"),
    ],
)
def test_a_mistake_is_named_and_not_quoted(tmp_path, typed, cause):
    (tmp_path / "config.toml").write_text(f'[camera]\nsource = "{typed}"\n')
    with pytest.raises(UserError, match=f"camera.source: .*{cause}") as error:
        load_config(tmp_path / "config.toml", DroneConfig)
    assert "hunter2" not in str(error.value)


def test_the_workload_must_exist(tmp_path):
    (tmp_path / "config.toml").write_text('[camera]\nsource = 0\nworkload = "detect"\n')
    with pytest.raises(UserError, match=r"camera\.workload: 'detect' is not one of anomaly"):
        load_config(tmp_path / "config.toml", DroneConfig)


@given(
    st.lists(st.sampled_from([*"@:/?#%[] &1é\n", "hunter2"]), min_size=1, max_size=6).map("".join),
    st.sampled_from(["rtsp://admin:{}@camera:554/live", "http://camera/a?pwd={}", "rtsp://camera/password={}"]),
)
def test_no_password_is_shown_whatever_it_holds(password, form):
    try:
        source = resolve_source(form.format(password), FOLDER)
    except UserError as error:
        assert "hunter2" not in str(error)
    else:
        assert shown_source(source) in ("rtsp://camera:554", "http://camera", "rtsp://camera") and has_password(source)
