"""`uav-runtime model` with the daemon stopped."""

import json

import pytest
from click.testing import CliRunner

from tests.learning.made import agent_of, perturbed, small_model
from uav_runtime.cli import main
from uav_runtime.config.files import DroneConfig, load_config
from uav_runtime.drone.policy.active import ActivePolicy
from uav_runtime.drone.policy.installed import learning_file
from uav_runtime.learning.saved import Learned, Saved
from uav_runtime.system.shipped import shipped_model


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.toml").write_text('socket = "tasks.sock"\nstate_dir = "state"\n')
    for route in range(3):
        (tmp_path / f"{route}.onnx").write_bytes(small_model(route))

    def run(*words):
        result = CliRunner().invoke(main, ["model", *words, "--config", "config.toml", "--json"])
        return result.output if result.exit_code else json.loads(result.stdout)

    return run


def loaded_policy(folder):
    made = ActivePolicy(load_config(folder / "config.toml", DroneConfig))
    made.load()
    return made


def test_rollbacks_undo_installs_one_by_one(run, actor, tmp_path):
    first, second = run("install", "0.onnx")["hash"], run("install", "1.onnx")["hash"]
    assert run("install", "1.onnx")["hash"] == run("show")["hash"] == loaded_policy(tmp_path).actor.hash == second
    assert [run("rollback")["hash"], run("rollback")["hash"]] == [first, actor.hash]
    assert "nothing to roll back" in run("rollback")
    assert not list(tmp_path.glob("state/models/*.onnx"))


@pytest.mark.parametrize("content", [b"", b"text", shipped_model("scheduler.onnx").read_bytes()], ids=len)
def test_a_wrong_file_changes_nothing(run, tmp_path, content):
    flying = run("install", "0.onnx")
    (tmp_path / "wrong.onnx").write_bytes(content)
    assert "wrong.onnx is not a usable routing model" in run("install", "wrong.onnx")
    assert run("show") == flying


def test_the_model_before_stands_in_for_one_that_the_disk_damaged(run, tmp_path):
    first, second = run("install", "0.onnx"), run("install", "1.onnx")
    (tmp_path / second["path"]).write_bytes(b"")
    flying = loaded_policy(tmp_path)
    assert flying.actor.hash == first["hash"] and "stands in" in flying.fault.message
    assert run("rollback") == first


def test_naming_a_model_in_the_config_takes_over(run, tmp_path):
    run("install", "0.onnx")
    with (tmp_path / "config.toml").open("a") as config:
        config.write('[routing]\nmodel = "2.onnx"\n')
    assert run("show")["provenance"] == {"command": "always 2"}


def test_freeze_and_reset_reach_the_saved_state(run, actor, tmp_path):
    run("freeze")
    file = learning_file(tmp_path / "state")
    file.save(Saved(file.load().frozen, perturbed(actor, 0)))
    assert run("reset")["learning"] == "frozen"
    assert file.load() == Saved(frozen=True)
    run("resume")
    assert file.load() == Saved()


def test_a_rollback_brings_back_what_the_old_actor_had_learned(run, actor, tmp_path):
    saved, learned = Saved(), perturbed(actor, 0)
    learned.updates = 7
    saved.keep(learned)
    saved.keep(Learned(run("install", "0.onnx")["hash"], b"", updates=2))
    learning_file(str(tmp_path / "state")).save(saved)
    assert [run("show")["updates"], run("rollback")["updates"]] == [2, 7]
    assert agent_of(actor, saved.recall(actor)).learned() == learned


def test_inspect_says_how_a_file_was_made(actor):
    output = CliRunner().invoke(main, ["model", "inspect", str(shipped_model("actor.onnx"))]).output
    assert actor.hash in output and actor.card.provenance["command"] in output
