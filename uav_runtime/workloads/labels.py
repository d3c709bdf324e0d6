"""The names of a model's classes: from the config, a file or the model's own metadata."""

import ast
from pathlib import Path

import msgspec

from uav_runtime.common.errors import UserError


def load_labels(given: list[str] | str | None, metadata: dict[str, str], classes: int | None) -> dict[int, str]:
    """Names by class number. A class without one is reported by its number."""
    source = given if isinstance(given, str) else "`labels`" if given is not None else "the model's metadata"
    names: object
    try:
        if isinstance(given, str):
            names = _read(Path(given))
        elif given is not None:
            names = given
        elif "names" in metadata:  # as Ultralytics writes it
            names = ast.literal_eval(metadata["names"])
        else:
            return {}
        table = msgspec.convert(names, list[str] | dict[int, str], strict=False)
    except OSError as error:
        raise UserError(f"cannot read {source}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{source} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, SyntaxError, msgspec.MsgspecError) as error:
        raise UserError(f"{source} does not hold a list of names, or names by class number: {error}") from None
    labels = dict(sorted(table.items()) if isinstance(table, dict) else enumerate(table))
    count = max(labels, default=-1) + 1
    if not count or count != (classes or count):
        raise UserError(f"{source} names {count} classes, but the model has {classes or 'some'}")
    return labels


def _read(path: Path) -> object:
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() != ".json":
        return [line.strip() for line in text.splitlines() if line.strip()]
    names = msgspec.json.decode(text)
    return names.get("id2label", names) if isinstance(names, dict) else names  # a Hugging Face config.json
