"""The forms of what the operator and the edge decide. A change to them needs a new store format and piece format."""

from typing import Literal, NamedTuple

import msgspec

Verdict = Literal["kept", "dismissed"]


class PictureKey(NamedTuple):
    drone: str  # its own name
    run: str
    task: int
    detections: int  # how many: a record whose output was left out may come again with it


SightingKey = tuple[PictureKey, int]  # with its place among that picture's detections


class Stamp(NamedTuple):
    """Puts the decisions of several edges in one order, without trusting their clocks."""

    term: int  # It rises when one edge carries on from another.
    series: int  # that of the numbers which the edge gives
    serial: int


class _Decision(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    pass


class Numbered(_Decision, tag="number"):
    picture: PictureKey
    numbers: list[int]  # one for each detection
    matched: list[int] = []  # the detections that were seen to be the very thing that a dismissed find shows


class Merged(_Decision, tag="merge"):
    number: int
    other: int
    matched: bool = False  # as in `Numbered`


class Split(_Decision, tag="split"):
    number: int
    sightings: list[SightingKey]
    numbers: list[int]  # that those sightings then have: the ones that were first given for them, or a new one


class Judged(_Decision, tag="verdict"):
    number: int
    verdict: Verdict | None
    sightings: int  # how many the find had. A dismissal is of no others.


class Noted(_Decision, tag="note"):
    number: int
    note: str


class AreaSet(_Decision, tag="area"):
    area: bytes | None


SearchDecision = Numbered | Merged | Split | Judged | Noted | AreaSet
decode_decision = msgspec.msgpack.Decoder(SearchDecision).decode
