import gc
import tomllib

import msgspec
import pytest

from uav_runtime.common.errors import UserError
from uav_runtime.config.workloads import WorkloadConfig, resolve_workloads


def resolve(text, folder):
    return resolve_workloads(msgspec.convert(tomllib.loads(text), dict[str, WorkloadConfig]), folder)


def test_paths_follow_the_config_and_anomaly_is_built_in(tmp_path):
    tables = resolve('a = {model = "m.onnx", labels = "l.txt", size = [64, 32]}\nb.call = "x.y:z"', tmp_path)
    gc.collect()  # some type unions make msgspec crash here
    assert tables == {
        "anomaly": WorkloadConfig(),
        "a": WorkloadConfig(model=str(tmp_path / "m.onnx"), labels=str(tmp_path / "l.txt"), size=[64, 32]),
        "b": WorkloadConfig(call="x.y:z", path=str(tmp_path)),
    }
    assert resolve("anomaly.threshold = 0.7", tmp_path)["anomaly"].threshold == 0.7


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a = {}", "exactly one of"),
        ('a = {model = "m", call = "a:b"}', "exactly one of"),
        ('a.call = "count"', "module:function"),
        ('a = {call = "a:b", threshold = 0.5}', "`threshold` does not apply"),
        ('anomaly.model = "m"', "another name"),
        ("anomaly = {light = false, light_quality = 50}", "`light_quality` does not apply"),
        ("anomaly.threshold = 0.01", "ordinary ground"),
        ('"a b".call = "a:b"', "name"),
        ('a = {model = "m", tiles = false, overlap = 0.3}', "`overlap` does not apply"),
        ('a = {model = "m", server_timeout_s = 1}', "needs `server`"),
        ('a = {model = "m", server = "127.0.0.1:8000"}', "must have the form"),
        ('a = {model = "m", server = "http://127.0.0.1:x/v2/models/m"}', "must have the form"),
        ('a = {model = "m", server = "http://127.0.0.1/v2/models/m/infer"}', "must have the form"),
    ],
)
def test_contradictions_are_named(tmp_path, text, complaint):
    with pytest.raises(UserError, match=rf"^\[workloads\..*{complaint}"):
        resolve(text, tmp_path)


@pytest.mark.parametrize("setting", ["treshold = 0.5", "threshold = 50", "deadline_s = nan", "mean = [124, 116, 104]"])
def test_unknown_keys_and_values_out_of_range_are_refused(tmp_path, setting):
    with pytest.raises(msgspec.ValidationError):
        resolve(f'a = {{model = "m", {setting}}}', tmp_path)
