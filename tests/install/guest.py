"""The steps of test_systemd.py. They run as root in its container or virtual machine, and nowhere else."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

HOME = Path("/home/pi")
DRONE, EDGE = HOME / "fleet 100%/drone-1", HOME / "fleet 100%/edge"
PHOTOS = HOME / 'my "photos" %h $HOME'
VENV = "~pi/uav/bin"
CONFIG = "--config /etc/uav-runtime/config.toml"
WORKLOAD = """
import os
def count(payload):
    if payload.startswith(b"hog"):
        return [b"x" * 10**7 for _ in range(200)]
    if payload.startswith(b"look"):
        return {path: os.access(path, os.W_OK) for path in ("/etc/uav-runtime", "/home/pi", "/var/lib/uav-runtime")}
    return {"size": len(payload)}
"""
VIDEO = """
import av
with av.open("flight.avi", "w") as output:
    stream = output.add_stream("mpeg4", 10, width=320, height=240)
    for _ in range(30):
        output.mux(stream.encode(av.VideoFrame(320, 240, "yuv420p")))
"""


def sh(script, user="root", fails=False):
    done = subprocess.run(["runuser", "-l", user, "-c", "set -e; " + script], capture_output=True, text=True)
    print(f"{user}$ {script}\n{done.stdout[:1500]}{done.stderr[-1500:]}", flush=True)
    assert bool(done.returncode) == fails
    return done.stdout + done.stderr if fails else done.stdout


def quoted(path):
    return shlex.quote(str(path))


def wait_until(condition):
    until = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < until
        time.sleep(0.5)


def status():
    done = subprocess.run(f"/usr/local/bin/uav-runtime status {CONFIG} --json".split(), capture_output=True)
    return json.loads(done.stdout or "{}")


def unit(name, service="uav-runtime"):
    return subprocess.check_output(["systemctl", "show", "--value", "-p", name, service], text=True).strip()


def submit(text, options="", fails=False):
    line = f"printf {text} > task; uav-runtime submit {CONFIG} --workload count --deadline 60 {options} task"
    return json.loads(sh(line, "camera", fails))


def append(path, text):
    path.write_text(path.read_text() + text)


def photograph(folder, name, colour):
    code = f"import sys, PIL.Image; PIL.Image.new('RGB', (64, 64), {colour!r}).save(sys.argv[1])"
    sh(f"umask 077; {VENV}/python -c {shlex.quote(code)} {quoted(folder / name)}", "pi")


def wait_for_pictures(count):
    wait_until(lambda: status().get("watch", {}).get("done") == count)


def install():
    sh("for name in pi camera guest; do useradd -m $name; chmod 700 /home/$name; done")
    sh("python3 -m venv --without-pip --system-site-packages uav", "pi")
    pip = next(Path("/wheels").glob("pip-*.whl")) / "pip"
    sh(f"umask 077; {VENV}/python {pip} install -q --no-index --find-links /wheels uav-runtime", "pi")
    sh(f"{VENV}/uav-runtime init {quoted(DRONE.parent)} --drones 2; mkdir -m 700 code {quoted(PHOTOS)}", "pi")
    (HOME / "code/mine.py").write_text(WORKLOAD)
    for folder in (DRONE, EDGE):
        append(folder / "config.toml", '[workloads.count]\ncall = "mine:count"\npath = "/home/pi/code"\n')
    append(DRONE / "config.toml", f"[watch]\nfolder = {json.dumps(str(PHOTOS))}\n")
    photograph(PHOTOS, "before.jpg", "red")
    sh(f"umask 077; {VENV}/uav-runtime install {quoted(EDGE)}")
    sh(f"umask 077; {VENV}/uav-runtime install {quoted(DRONE)} --camera-user camera")
    for service in ("uav-runtime", "uav-edge"):
        assert (unit("ActiveState", service), unit("UnitFileState", service)) == ("active", "enabled")
        sh(f"systemd-analyze security --threshold=30 {service} >/dev/null")
        sh(f"systemd-analyze verify --recursive-errors=no {service}.service")
    process = Path("/proc", unit("MainPID"))
    assert process.stat().st_uid != 0
    assert set(sh("id -Gn uav-runtime").split()) == {"uav-runtime", "dialout", "video", "render", "uav-tasks"}


def tasks():
    wait_until(lambda: status()["links"]["wifi"]["up"])
    for route in ("local", "wifi"):
        result = submit("12345", f"--route {route}")
        assert (result["route"], result["output"]) == (route, {"size": 5})
    writable = submit("look", "--route local")["output"]
    assert writable == {"/etc/uav-runtime": False, "/home/pi": False, "/var/lib/uav-runtime": True}
    assert "may not use" in sh(f"uav-runtime status {CONFIG}", "guest", fails=True)
    sh("test -r /etc/uav-runtime/credentials/own.key || test -r /var/lib/uav-runtime", "camera", fails=True)
    sh(f"uav-runtime doctor {CONFIG}")


def page():
    def drones():
        fleet = json.loads(sh("uav-runtime status --config /etc/uav-edge/config.toml --json"))
        return {drone["name"]: drone["state"] for drone in fleet["drones"]}

    wait_until(lambda: drones() == {"drone-1": "heard", "drone-2": "never_heard"})
    children = Path("/proc/{0}/task/{0}/children".format(unit("MainPID", "uav-edge"))).read_text().split()
    (child,) = [pid for pid in children if "report.web" in Path("/proc", pid, "cmdline").read_text()]
    os.kill(int(child), signal.SIGKILL)
    wait_until(lambda: not Path("/proc", child).exists())
    sh("uav-runtime doctor --config /etc/uav-edge/config.toml")
    assert "sudo" in sh("uav-runtime status --config /etc/uav-edge/config.toml", "guest", fails=True)


def watched_folder():
    wait_for_pictures(1)
    sh(f"umask 077; mkdir {quoted(PHOTOS / 'flight 2')}", "pi")
    photograph(PHOTOS / "flight 2", "after.jpg", "blue")
    wait_for_pictures(2)
    sh(f"rm -r {quoted(PHOTOS)}; mkdir {quoted(PHOTOS)}; sleep 2", "pi")
    photograph(PHOTOS, "anew.jpg", "green")
    sh(f"chmod 644 {quoted(PHOTOS / 'anew.jpg')}", "pi")
    wait_for_pictures(3)


def reload():
    pid = unit("MainPID")
    append(Path("/etc/uav-runtime/config.toml"), '[routing]\npolicy = "greedy"\n')
    sh("systemctl reload uav-runtime")
    wait_until(lambda: status()["routing"]["policy"] == "greedy")
    assert unit("MainPID") == pid


def following():
    """A model with its weights in a second file, and an actor, go from a private home through both sandboxes."""

    def made_by():
        return status().get("workloads", {}).get("detect", {}).get("made_by", "")

    text, edge = (EDGE / "config.toml").read_text(), "--config /etc/uav-edge/config.toml"
    sh("umask 077; cp /models/* .", "pi")
    append(EDGE / "config.toml", '[workloads.detect]\nmodel = "/home/pi/detect.onnx"\n')
    try:
        sh(f"{VENV}/uav-runtime install {quoted(EDGE)}")
        wait_until(made_by)
        append(Path("/etc/uav-edge/config.toml"), "threshold = 0.7\n")
        sh("systemctl reload uav-edge")
        wait_until(lambda: "threshold=0.7" in made_by())
        actor = json.loads(sh(f"uav-runtime model install /home/pi/actor-0.1.0.onnx {edge} --json"))["actor"]["hash"]
        wait_until(lambda: status()["routing"]["model_hash"] == actor)
        sh("systemctl stop uav-edge; systemctl restart uav-runtime")
        assert "threshold=0.7" in made_by() and status()["routing"]["model_hash"] == actor
        sh(f"umask 077; uav-runtime model rollback {edge}")
    finally:
        (EDGE / "config.toml").write_text(text)
        sh(f"{VENV}/uav-runtime install {quoted(EDGE)} --replace")
    wait_until(lambda: not made_by() and status()["routing"]["model_hash"] != actor)
    wait_until(lambda: status()["following"]["state"] == "current")


def watchdog():
    assert unit("NRestarts") == unit("NRestarts", "uav-edge") == "0"
    for service in ("uav-runtime", "uav-edge"):
        os.kill(int(unit("MainPID", service)), signal.SIGSTOP)
    for service in ("uav-runtime", "uav-edge"):
        wait_until(lambda s=service: unit("NRestarts", s) == "1" and unit("ActiveState", s) == "active")
        sh(f"journalctl -u {service} | grep 'Watchdog timeout'; journalctl -u {service} | grep 'File '")
    assert submit("1")["status"] == "ok"


def commands_as_root():
    sh("mkdir -m 700 /var/lib/uav-edge/left; touch /var/lib/uav-edge/left/file")
    sh("umask 077; uav-runtime import --config /etc/uav-edge/config.toml /var/lib/uav-runtime")
    assert sh("find /var/lib/uav-edge ! -user uav-edge") == ""


def refused_config():
    pid, good = unit("MainPID"), (HOME / "code/mine.py").read_text()
    (HOME / "code/mine.py").write_text("import absent_module")
    try:
        assert "absent_module" in sh(f"{VENV}/uav-runtime install {quoted(DRONE)}", fails=True)
        assert unit("MainPID") == pid
        # This loads in the trial, and not in the sandbox.
        (HOME / "code/mine.py").write_text(good + "open('/dev/kmsg' if 'NOTIFY_SOCKET' in os.environ else '/dev/null')")
        assert "undone" in sh(f"{VENV}/uav-runtime install {quoted(DRONE)}", fails=True)
    finally:
        (HOME / "code/mine.py").write_text(good)
    assert (unit("ActiveState"), unit("UnitFileState")) == ("active", "enabled")
    assert submit("1", "--route local")["status"] == "ok"


def upgrade():
    pid = unit("MainPID")
    used_mb = status()["links"]["lte"]["budget"]["used_mb"]
    metadata = next((HOME / "uav").glob("lib/*/site-packages/uav_runtime-*/METADATA"))
    metadata.write_text(metadata.read_text().replace("\nVersion: ", "\nVersion: 9", 1))
    assert "version 9" not in sh("uav-runtime --version")
    assert "Kept your edits" in sh(f"{VENV}/uav-runtime install {quoted(DRONE)}")
    assert "version 9" in sh("uav-runtime --version")
    assert "unchanged" in sh("uav-runtime install --config /etc/uav-runtime/config.toml")
    now = status()
    assert unit("MainPID") != pid and now["routing"]["policy"] == "greedy" and now["watch"]["done"] == 3
    assert now["links"]["lte"]["budget"]["used_mb"] >= used_mb > 0
    assert submit("1")["status"] == "ok"


def revocation():
    wait_until(lambda: status()["links"]["wifi"]["up"])
    sh("umask 077; uav-runtime revoke --config /etc/uav-edge/config.toml drone-2")
    sh(f"umask 077; uav-runtime revoke --config {quoted(EDGE / 'config.toml')} drone-1", "pi")
    wait_until(lambda: not status()["links"]["wifi"]["up"])
    sh(f"uav-runtime uninstall edge --purge; {VENV}/uav-runtime install {quoted(EDGE)}")
    assert sh("grep ^drone /etc/uav-edge/credentials/revoked.txt").split() == ["drone-1", "drone-2"]


def camera_stream():
    """A video in a private home, and then a URL whose password only the socket's users may read."""
    text = (DRONE / "config.toml").read_text()
    sh(f"umask 077; {VENV}/python -c {shlex.quote(VIDEO)}", "pi")
    try:
        (DRONE / "config.toml").write_text(text + '[camera]\nsource = "/home/pi/flight.avi"\n')
        sh(f"{VENV}/uav-runtime install {quoted(DRONE)} --replace")
        wait_until(lambda: status()["camera"]["width"] == 320)
        (DRONE / "config.toml").write_text(text + '[camera]\nsource = "rtsp://admin:hunter2@127.0.0.1:8554/live"\n')
        sh(f"{VENV}/uav-runtime install {quoted(DRONE)}")
        wait_until(lambda: "Connection refused" in sh(f"uav-runtime status {CONFIG}", "camera"))
        sh("cat /etc/uav-runtime/config.toml", "guest", fails=True)
        sh("journalctl -u uav-runtime | grep hunter2 || grep -r hunter2 /var/lib/uav-runtime", fails=True)
    finally:
        (DRONE / "config.toml").write_text(text)
    sh(f"{VENV}/uav-runtime install {quoted(DRONE)}")


def uninstall():
    sh("uav-runtime uninstall edge --purge; uav-runtime uninstall")
    assert unit("LoadState") == unit("LoadState", "uav-edge-revocations") == "not-found"
    assert unit("ActiveState") == unit("ActiveState", "uav-edge-revocations") == "inactive"
    assert HOME.stat().st_mode & 0o777 == 0o700 and not os.listxattr(HOME) and not os.listxattr(PHOTOS)
    sh(f"{VENV}/uav-runtime install")
    assert status()["watch"]["done"] == 3
    sh("uav-runtime uninstall --purge")
    assert sh("find /etc /usr/local /var/lib /var/cache /run -name '*uav-*'").split() == [
        "/var/lib/uav-revoked",
        "/run/uav-install",
    ]
    sh("grep uav- /etc/passwd /etc/group", fails=True)


def install_for_boot():
    sh("mkdir -m 750 /media/pi")
    text = (DRONE / "config.toml").read_text().replace(json.dumps(str(PHOTOS)), '"/media/pi/CARD/DCIM"')
    (DRONE / "config.toml").write_text(text.replace('# modem = "/dev/uav-modem"', 'modem = "/dev/ttyS1"'))
    assert "not there now" in sh(f"{VENV}/uav-runtime install {quoted(DRONE)} --camera-user camera")


def starts_at_boot():
    wait_until(lambda: unit("ActiveState") == "active")
    assert submit("1")["status"] == "ok"


def modem():
    """The UART is root's and dialout's, and has the emulated modem at its far end."""
    wait_until(lambda: status()["links"]["lte"]["rsrp_dbm"] == -95)


def udev_rules():
    """The UART stands in for a modem's port."""
    ids = 'ENV{ID_VENDOR_ID}="2c7c", ENV{ID_MODEL_ID}="0125", ENV{ID_USB_INTERFACE_NUM}="03"'
    Path("/etc/udev/rules.d/70-test.rules").write_text(f'KERNEL=="ttyS1", {ids}\n')
    sh("udevadm control --reload; udevadm trigger --settle /dev/ttyS0 /dev/ttyS1")
    assert Path("/dev/uav-modem").resolve() == Path("/dev/ttyS1")
    assert "ID_MM_PORT_IGNORE=1" in sh("udevadm info /dev/ttyS1")
    assert "ID_MM_PORT_IGNORE" not in sh("udevadm info /dev/ttyS0")
    assert "78-uav-runtime" not in sh("journalctl -b -u systemd-udevd")


def card_inserted_later():
    sh("mkdir /media/pi/CARD; mount -t tmpfs -o mode=755 card /media/pi/CARD; mkdir /media/pi/CARD/DCIM")
    sh(f"install -m 644 {quoted(PHOTOS / 'anew.jpg')} /media/pi/CARD/DCIM")
    wait_for_pictures(1)


def camera_device():
    """The kernel's test camera appears after the service has started. It is root's and the group video's."""
    append(Path("/etc/uav-runtime/config.toml"), '[camera]\nsource = "/dev/video0"\nsize = [1280, 720]\n')
    sh("systemctl reload uav-runtime")
    wait_until(lambda: "No such file" in str(status().get("faults")))
    sh("modprobe vivid node_types=1")
    wait_until(lambda: status()["camera"]["width"] == 1280)
    sh(f"ls -l /dev/video0; uav-runtime status {CONFIG}")
    sh("journalctl -b -u uav-runtime | grep video0")


def out_of_memory():
    pid = unit("MainPID")
    assert "signal 9" in submit("hog", "--route local", fails=True)["error"]
    sh("dmesg | grep 'Memory cgroup out of memory'")
    assert submit("1", "--route local")["status"] == "ok"
    assert unit("MainPID") == pid


STEPS = {
    "container": (
        install,
        tasks,
        page,
        watched_folder,
        reload,
        following,
        watchdog,
        commands_as_root,
        refused_config,
        upgrade,
        revocation,
        camera_stream,
        uninstall,
        install_for_boot,
    ),
    "machine": (starts_at_boot, modem, udev_rules, card_inserted_later, out_of_memory, camera_device),
}

if __name__ == "__main__":
    assert Path("/uav-runtime-guest").exists(), "this reconfigures the machine it runs on"
    for step in STEPS[sys.argv[1]]:
        try:
            step()
            print(f"PASSED {step.__name__}.", flush=True)
        except Exception:
            print(traceback.format_exc(), flush=True)
            subprocess.run(["journalctl", "--unit", "uav-*", "--lines", "30", "--no-pager"])
            if step in (install, starts_at_boot):
                break
