"""How decisions pass from one edge's store to another's."""

import contextlib
import zlib

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uav_runtime.report.storage import decisions
from uav_runtime.report.storage.database import ResultsDatabase
from uav_runtime.report.storage.decided import AreaSet, Judged, Noted, Numbered, PictureKey
from uav_runtime.report.storage.series import FIRST_SERIES, SPARE_SERIES, number_after, series_of, spare_series


@pytest.fixture
def databases(tmp_path):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(contextlib.closing(ResultsDatabase(tmp_path / name, True))) for name in "abc"]


def decide(database, *made):
    with database.writing():
        decisions.append(database, made)


def pieces_of(database, most_bytes=16_000):
    pieces, version = [], 0
    while version < decisions.latest_version(database):
        piece, version = decisions.changes_since(database, version, most_bytes)
        pieces.append(piece)
    return pieces


def held(database):
    return sorted(row[1:] for row in decisions.decisions_since(database, 0)), database.area()


def test_pieces_restore_alike_in_any_order_and_twice(databases):
    first, forwards, backwards = databases
    pieces = []
    for number in range(1, 60):
        decide(first, Numbered(PictureKey("drone-1", "run", number, 1), [number]), AreaSet(bytes([number])))
        pieces.append(pieces_of(first, 200)[-1])
    pieces += pieces_of(first, 200)
    assert len(pieces_of(first, 200)) > 2 and max(map(len, pieces)) <= 200
    for spare, order in (forwards, pieces), (backwards, pieces[::-1]):
        assert sum(decisions.restore(spare, piece) for piece in order) >= 60
        assert not any(decisions.restore(spare, piece) for piece in order)
        assert held(spare) == held(first) and spare.area() == bytes([59])
        assert decisions.store_id(spare) != decisions.store_id(first)
    assert decisions.changes_since(first, decisions.latest_version(first)) == (b"", decisions.latest_version(first))


def test_what_a_spare_decides_comes_after_what_it_hears_of_only_later(databases):
    first, spare, _ = databases
    decide(first, *[Noted(1, "first")] * 5, AreaSet(b"old"))
    decisions.take_over(spare)
    series = decisions.own_series(spare)
    decide(spare, Judged(1, "kept", 1), AreaSet(b"new"))
    decisions.restore(spare, *pieces_of(first))
    decisions.take_over(spare)
    assert held(spare)[0][-1][0].series == series == decisions.own_series(spare) != FIRST_SERIES
    assert spare.area() == b"new"


def test_a_store_leaves_its_series_when_another_turns_out_to_have_used_it(databases):
    first, copy, _ = databases
    decide(first, Noted(1, ""))
    decisions.restore(first, *pieces_of(first))
    decisions.restore(copy, *pieces_of(first))
    assert decisions.own_series(first) == FIRST_SERIES != decisions.own_series(copy)


def test_a_damaged_piece_is_refused_whole(databases):
    first, spare, _ = databases
    decide(first, Noted(1, "a note"), Noted(2, "another"))
    (piece,) = pieces_of(first)
    too_large = b"\1" + zlib.compress(msgspec.msgpack.encode([(2**63, 0, 0, Noted(1, ""))]))
    for damaged in [too_large, b"\2" + piece[1:], piece[:-1] + b"?", *(piece[:cut] for cut in range(len(piece)))]:
        with pytest.raises(ValueError, match="the decisions are"):
            decisions.restore(spare, damaged)
    assert decisions.latest_version(spare) == 0


@given(st.one_of(st.integers(1, 10**6), st.sampled_from([999, 4999, 5099, 9999, 49_999, 73_999, 99_999])))
@settings(derandomize=True)
def test_a_series_keeps_to_itself_and_rises(last):
    following = number_after(last, series_of(last))
    assert following > last and series_of(following) == series_of(last)


def test_spares_start_apart():
    assert [series_of(number_after(0, each)) for each in (FIRST_SERIES, *SPARE_SERIES)] == [0, *SPARE_SERIES]
    first = spare_series((), 1e9)
    assert first not in (spare_series([first], 1e9), spare_series((), 1e9 + 900))
