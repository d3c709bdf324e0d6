"""Locks a modem's AT port, and sends it one command at a time."""

import errno
import fcntl
import os
import re
import select
import stat
import termios
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import serial

from uav_runtime.drone.sensors.polling import DeviceError

REPLY_TIMEOUT_S = 1.5  # the manuals allow these queries 300 ms
MAX_REPLY_BYTES = 65536  # the longest real one, Sierra's, is about 2 kB
_FINAL_LINE = re.compile(rb"[\r\n](OK|ERROR|\+CM[ES] ERROR:[^\r\n]*|COMMAND NOT SUPPORT)\r?\n")
_TIOCGEXCL = 0x80045440
_PTY_MAJORS = range(136, 144)
_FIND_PORT = "Set `modem` to a spare AT port: /dev/uav-modem, which `install` sets up, or one in /dev/serial/by-id/."


def _holder(device: str) -> str | None:
    """Another process that has the device open, as far as this user can see."""
    for process in Path("/proc").iterdir():
        if not process.name.isdigit() or int(process.name) == os.getpid():
            continue
        files = set()
        with suppress(OSError), os.scandir(process / "fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    files.add(os.readlink(descriptor))  # noqa: PTH115  (a Path per descriptor triples the cost)
            if device in files and not files & {"/dev/ptmx", "/dev/pts/ptmx"}:  # whoever made a pty plays the modem
                return f"{(process / 'comm').read_text().strip()} (process {process.name})"
    return None


def _busy(path: str, holder: str | None) -> DeviceError:
    return DeviceError(
        "modem.busy",
        f"{path} is in use by {holder or 'another program, usually ModemManager'}; two readers would split replies.",
        'If ModemManager runs the modem, set `modem` to "/dev/uav-modem" or "modemmanager". '
        "Otherwise stop that program or use the modem's other AT port.",
    )


def refuse_if_shared(path: str) -> None:
    if holder := _holder(os.path.realpath(path)):
        raise _busy(path, holder)


def _lock(path: str, cleanup: ExitStack) -> None:
    """Lock the port, before pyserial flushes it and changes its settings under another reader."""
    device = Path(path).stat()
    if not stat.S_ISCHR(device.st_mode):
        raise OSError(errno.ENOTTY, "")
    guard = os.open(path, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
    cleanup.callback(os.close, guard)
    if not os.isatty(guard):
        raise OSError(errno.ENOTTY, "")
    refuse_if_shared(path)
    if any(fcntl.ioctl(guard, _TIOCGEXCL, bytes(4))):  # the kernel lets root open an exclusive port
        raise _busy(path, None)
    fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _explain(path: str, error: OSError) -> DeviceError:
    if error.errno in (errno.EBUSY, errno.EAGAIN):
        return _busy(path, _holder(os.path.realpath(path)))
    if error.errno in (errno.EACCES, errno.EPERM):
        fix = "Add the user that runs uav-runtime to the port's group (`usermod -aG dialout USER`), then restart."
        return DeviceError("modem.permission", f"This user may not open {path}.", fix)
    if error.errno == errno.ENOTTY:
        return DeviceError("modem.port", f"{path} is not a serial port.", _FIND_PORT)
    cause = "does not exist" if error.errno == errno.ENOENT else "has stopped working"
    fix = f"Check the modem's cable and power; it may need a powered hub. {_FIND_PORT}"
    return DeviceError("modem.port", f"{path} {cause}: the modem is unplugged, restarting or on another port.", fix)


class AtPort:
    def __init__(self, line: serial.Serial) -> None:
        self._line = line

    def ask(self, command: str) -> str | None:
        """Everything that arrives up to the result code, whether OK or an error; None if there is none in time."""
        self._line.reset_input_buffer()
        self._line.write(f"{command}\r".encode())
        give_up_at_s = time.monotonic() + REPLY_TIMEOUT_S
        reply = b"\n"
        while len(reply) < MAX_REPLY_BYTES and (left_s := give_up_at_s - time.monotonic()) > 0:
            if select.select([self._line], [], [], left_s)[0]:
                last_line_at = reply.rfind(b"\n")
                reply += self._line.read(4096)
                if _FINAL_LINE.search(reply, last_line_at):
                    return reply.decode("ascii", "replace")
        return None


@contextmanager
def open_port(path: str) -> Iterator[AtPort]:
    try:
        with ExitStack() as cleanup:
            _lock(path, cleanup)
            line = cleanup.enter_context(serial.Serial(path, 115200, timeout=0, write_timeout=REPLY_TIMEOUT_S))
            cleanup.callback(line.reset_output_buffer)  # or closing waits 30 s for a hung modem to take it
            if os.major(os.fstat(line.fileno()).st_rdev) not in _PTY_MAJORS:  # on a pty the flag would outlive us
                fcntl.ioctl(line, termios.TIOCEXCL)
            yield AtPort(line)
    except OSError as error:
        raise _explain(path, error) from None
    except termios.error:
        raise _explain(path, OSError()) from None
