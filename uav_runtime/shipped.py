"""Where the files that ship with the package are."""

from pathlib import Path


def shipped_model(name: str) -> Path:
    """A wheel carries `models/` inside the package; a checkout has it beside the package."""
    package = Path(__file__).parent
    return (package if (package / "models").is_dir() else package.parent) / "models" / name
