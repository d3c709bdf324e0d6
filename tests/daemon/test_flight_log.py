import types

import msgspec
import pytest

from uav_runtime.common.errors import UserError
from uav_runtime.drone.delivery.log_shipping import STEP_BYTES, LogShipping
from uav_runtime.drone.delivery.transfers import Transfers
from uav_runtime.flightlog.files import log_files, read_log
from uav_runtime.flightlog.records import LOG_FORMAT, Header, Sample
from uav_runtime.flightlog.writer import LogWriter
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.senses import Senses
from uav_sitl.processes import wait_for

HEADER = Header(
    format=LOG_FORMAT, drone="d", run="1", observation_version=1, features=[], weights=Weights(), radio_w={}
)


def write(writer, count):
    for index in range(count):
        writer.write(Sample(at_s=index, time_s=0, links={}, senses=Senses()))


def times(folder):
    return [record.at_s for file in log_files(folder) for record in read_log(file) if isinstance(record, Sample)]


def test_the_log_keeps_the_newest_records_within_its_bound(tmp_path):
    writer = LogWriter(tmp_path, HEADER, 100_000)
    write(writer, 5000)
    writer.close()
    assert 70_000 < sum(file.stat().st_size for file in log_files(tmp_path)) <= 100_000
    kept = times(tmp_path)
    assert kept == list(range(int(kept[0]), 5000))


def test_records_wait_for_a_disk_that_cannot_be_written(tmp_path):
    (tmp_path / "log").write_text("in the way")
    writer = LogWriter(tmp_path / "log", HEADER, 10**6)
    write(writer, 10)
    assert wait_for(lambda: writer.fault, "the fault").code == "disk.write"
    (tmp_path / "log").unlink()
    wait_for(lambda: writer.fault is None, "the recovery")
    writer.close()
    assert times(tmp_path) == list(range(10))


def test_a_log_cut_anywhere_gives_its_whole_lines(tmp_path):
    writer = LogWriter(tmp_path, HEADER, 10**6)
    write(writer, 3)
    writer.close()
    [file] = log_files(tmp_path)
    whole = file.read_bytes()
    for length in range(0, len(whole), 7):
        file.write_bytes(whole[:length] + bytes(length % 2 * 40))
        assert len(times(tmp_path)) >= whole[:length].count(b"\n") - 1


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 9}\n', "log format 9"), ("time,rate\n", "not a flight log")]
)
def test_another_format_is_named(tmp_path, text, message):
    (tmp_path / "x").write_text(text)
    with pytest.raises(UserError, match=message):
        list(read_log(tmp_path / "x"))


def test_a_log_is_shipped_in_whole_lines_and_waiting_for_wifi_writes_nothing(tmp_path):
    for number, run in ((1, "\0" * 16), (2, "a" * 16)):
        samples = (Sample(at_s=at_s, time_s=0, links={}, senses=Senses()) for at_s in range(5000))
        lines = msgspec.json.Encoder().encode_lines([msgspec.structs.replace(HEADER, run=run), *samples])
        (tmp_path / f"flight-0000000{number}.jsonl").write_bytes(lines)
    uplinks = types.SimpleNamespace(subscribe=lambda topic, read: None)
    shipping = LogShipping(uplinks, Transfers(uplinks), types.SimpleNamespace(folder=tmp_path, written_bytes=0), ())
    step = shipping._next_step()
    assert (step.name, lines[step.size - 1]) == (f"flight-00000002-{run}.jsonl", ord("\n"))
    assert STEP_BYTES - 1000 < step.size <= STEP_BYTES
    (tmp_path / "shipped.json").unlink()
    assert shipping._next_step() == step
    assert not (tmp_path / "shipped.json").exists()
