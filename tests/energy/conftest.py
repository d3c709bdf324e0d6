import pytest


@pytest.fixture(autouse=True)
def vcgencmd(tmp_path, monkeypatch):
    """Hides the machine's own vcgencmd. Calling this installs one with the given reply for each command."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def install(**replies):
        cases = "".join(f"{command}) echo '{reply}';;\n" for command, reply in replies.items())
        partial = folder / "partial"
        partial.write_text(f"#!/bin/sh\ncase $1 in\n{cases}*) echo 'Command not registered'; exit 255;;\nesac\n")
        partial.chmod(0o755)
        partial.replace(folder / "vcgencmd")

    return install
