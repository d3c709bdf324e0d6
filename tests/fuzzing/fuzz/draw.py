"""Turns a fuzzer's bytes into values of a given type, since raw bytes seldom get past a msgpack decoder."""

import contextlib
import io
import math
import struct
from functools import cache

import msgspec
from msgspec import inspect as types

INTEGERS = (0, 1, -1, 255, 65_536, 2**31, 2**63 - 1, 2**64 - 1, -(2**63))
FLOATS = (0.0, 1.0, -1.0, 0.05, 47.0, 180.0, 1e6, 1.8e9, 1e12, 5e-324, 1e308, -1e308, math.inf, -math.inf, math.nan)
TEXTS = ("", "witness", "anomaly", "wifi", "lte", "status", "0123456789abcdef", "127.0.0.1:1", "\0", "é<", "x" * 300)
KEYS = ("detections", "classes", "label", "score", "box")
ODD = (msgspec.msgpack.Ext(1, b""), {None: 1}, {(): 1}, {b"": b""}, msgspec.Raw(b"\x91" * 400 + b"\0"))  # not JSON
_describe = cache(types.type_info)


class Draw:
    """`numbers` are integers that mean something to the receiver, such as the ids of its tasks."""

    def __init__(self, data, numbers=()):
        self._stream, self._size = io.BytesIO(data), len(data)
        self.odd = False  # whether untyped values may be those that only msgpack can hold
        self._integers = (*numbers, *numbers, *INTEGERS)

    def __bool__(self):
        return self._stream.tell() < self._size

    def byte(self):
        return int.from_bytes(self._stream.read(1))

    def raw(self):
        return self._stream.read(self.byte())

    def pick(self, choices):
        return choices[self.byte() % len(choices)]

    def value(self, kind):
        return self._value(_describe(kind))

    def _value(self, kind, depth=0):
        def several(item):
            return [self._value(item, depth + 1) for _ in range(self.byte() % 5)]

        match kind:
            case types.StructType():
                values = {field.name: self._value(field.type) for field in kind.fields}
                with contextlib.suppress(ValueError):  # its own checks refuse these values
                    return kind.cls(**values)
            case types.UnionType():
                return self._value(self.pick(kind.types), depth)
            case types.LiteralType():
                return self.pick(kind.values)
            case types.BoolType():
                return bool(self.byte() % 2)
            case types.IntType():
                value = self.pick(self._integers) if self.byte() % 2 else self.byte()
                return value if kind.ge is None else min(max(value, kind.ge), kind.le or value)
            case types.FloatType():
                exact = struct.unpack("d", self._stream.read(8).ljust(8, b"\0"))[0] if self.byte() > 240 else None
                value = exact or (self.pick(FLOATS) if self.byte() % 2 else self.byte() / 4)
                return value if kind.ge is None else min(max(value, kind.ge), kind.le or value)
            case types.StrType():
                return "0123456789abcdef" if kind.pattern else self.pick(TEXTS)
            case types.BytesType():
                return self.raw()
            case types.ListType() | types.VarTupleType():
                return several(kind.item_type)
            case types.TupleType():
                return [self._value(each) for each in kind.item_types]
            case types.DictType() if isinstance(kind.key_type, types.AnyType):
                return {self.pick(KEYS): each for each in several(kind.value_type)}
            case types.DictType():
                return {self._value(kind.key_type): each for each in several(kind.value_type)}
            case types.AnyType() if depth < 5:
                if self.odd and self.byte() > 200:
                    return self.pick(ODD)
                return self._value(_describe(self.pick((dict, list, dict, float, int, str, bool, None))), depth)
        return None

    def packed(self, kind):
        """Mostly well formed."""
        self.odd = True
        return self.raw() if self.byte() > 230 else msgspec.msgpack.encode(self.value(kind))
