"""Changes strings in a config's text, and leaves its comments and layout alone."""

import functools
import json
import operator
import re
import tomllib
from typing import Any

from uav_runtime.common.errors import UserError

_STRING_VALUE = re.compile(r"""=[ \t]*("{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')""")


def with_string(text: str, keys: tuple[str, ...], value: str) -> str:
    """Only a top-level key may be new. The parser decides which of several like strings is the key's."""
    wanted = tomllib.loads(text)
    table: Any = functools.reduce(operator.getitem, keys[:-1], wanted)
    old, table[keys[-1]] = table.get(keys[-1]), value
    literal = json.dumps(value, ensure_ascii=False)
    if old == value:
        return text
    if old is None:
        return f"{keys[0]} = {literal}\n{text}"
    for equals in re.finditer("=", text):
        match = _STRING_VALUE.match(text, equals.start())
        if match and _parsed(f"key = {match[1]}") == {"key": old}:
            changed = text[: match.start(1)] + literal + text[match.end(1) :]
            if _parsed(changed) == wanted:
                return changed
    raise UserError(f"cannot rewrite `{'.'.join(keys)}`: write it as a plain string on one line")


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return None
