"""Turns what a workload returns into the bytes that every route carries."""

from typing import Any

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.common.limits import MAX_OUTPUT_BYTES

MAX_DEPTH = 64  # well inside the recursion limit of whatever decodes the result later
_TOO_LARGE = f"the output is over the limit of {MAX_OUTPUT_BYTES / 1e6:.0f} MB"


def _plain(value: Any) -> object:
    if hasattr(value, "tolist"):  # numpy's scalars and arrays, torch's tensors
        return value.tolist()
    for kind in (float, int, str):
        if isinstance(value, kind):
            return kind(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_JSON = msgspec.json.Encoder(enc_hook=_plain)


def encode_output(value: object) -> bytes:
    """Msgpack of `value` as JSON would carry it: keys are text, tuples are lists, NaN is None, bytes are base64."""
    try:
        text = _JSON.encode(value)
        if len(text) > 8 * MAX_OUTPUT_BYTES:  # cannot fit, so spare the memory of decoding it
            raise UserError(_TOO_LARGE)
        plain = msgspec.json.decode(text)
        if text.count(b"[") + text.count(b"{") > MAX_DEPTH and _too_deep(plain):
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        packed = msgspec.msgpack.encode(plain)
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
        raise UserError(f"the output is not JSON-like: {error}") from None
    if len(packed) > MAX_OUTPUT_BYTES:
        raise UserError(_TOO_LARGE)
    return packed


def _too_deep(value: object) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH + 1):
        nests = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not nests:
            return False
        level = [item for nest in nests for item in nest]
    return True
