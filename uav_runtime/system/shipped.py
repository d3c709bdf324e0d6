"""Where the files that ship with the package are."""

from pathlib import Path

FOLDERS = ("models", "systemd")


def shipped_folder(name: str) -> Path:
    """A wheel carries these folders inside the package; a checkout has them beside the package."""
    package = Path(__file__).parents[1]
    return (package if (package / name).is_dir() else package.parent) / name


def shipped_model(name: str) -> Path:
    return shipped_folder("models") / name
