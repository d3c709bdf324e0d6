"""The map's background."""

import contextlib
import gzip
import io
import sqlite3

import pytest
from PIL import Image

from benchmarks.served import ServedPage
from uav_runtime.common.errors import UserError
from uav_runtime.config.files import EdgeConfig, load_config
from uav_runtime.config.outside import tile_origin
from uav_runtime.report.web.mbtiles import MbTiles

RED, BLUE = (255, 0, 0, 255), (0, 0, 255, 255)


def picture(kind="PNG", side=256):
    """Blue, with its north-western quarter red."""
    image = Image.new("RGB", (side, side), BLUE[:3])
    image.paste(RED[:3], (0, 0, side // 2, side // 2))
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


def write_mbtiles(path, tiles, **about):
    """`tiles` are by zoom, column and the file's own row, which counts from the south."""
    with contextlib.closing(sqlite3.connect(path)) as sql, sql:
        sql.execute("CREATE TABLE tiles (zoom_level integer, tile_column integer, tile_row integer, tile_data blob)")
        sql.executemany("INSERT INTO tiles VALUES (?, ?, ?, ?)", [(*key, body) for key, body in tiles.items()])
        if about:
            sql.execute("CREATE TABLE metadata (name text, value text)")
            sql.executemany("INSERT INTO metadata VALUES (?, ?)", about.items())
    return path


def colour(tile, x, y):
    return Image.open(io.BytesIO(tile.body)).convert("RGBA").getpixel((x, y))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_rows_count_from_the_south_and_the_bytes_tell_the_format(tmp_path, kind):
    tiles = MbTiles(write_mbtiles(tmp_path / "a #1?.mbtiles", {(10, 534, 665): picture(kind)}, format="png"))
    assert tiles.tile(10, 534, 358) == (f"image/{kind.lower()}", picture(kind))
    assert tiles.tile(10, 534, 665) is None and tiles.tile(10, 534, 1024) is None and tiles.tile(99, 0, 0) is None


@pytest.mark.parametrize("side", [256, 512])
def test_zooms_that_the_file_lacks_are_made_from_others(tmp_path, side):
    tiles = MbTiles(write_mbtiles(tmp_path / "a", {(10, 535, 665): picture(side=side)}))
    quarters = [colour(tiles.tile(11, 1070 + east, 716 + south), 128, 128) for east in (0, 1) for south in (0, 1)]
    assert quarters == [RED, BLUE, BLUE, BLUE]
    assert colour(tiles.tile(16, 535 * 64 + 3, 358 * 64 + 40), 0, 0) == BLUE
    wider = tiles.tile(9, 267, 179)  # It has the file's tile in its north-east.
    assert [colour(wider, *at) for at in [(150, 20), (150, 100), (20, 20)]] == [RED, BLUE, (0, 0, 0, 0)]
    assert tiles.source("").min_zoom == 7


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("a shopping list, and no map at all"), "is no MBTiles file"),
        (lambda path: path.write_bytes(write_mbtiles(path, {(0, 0, 0): bytes(9000)}).read_bytes()[:9000]), "damaged"),
        (lambda path: write_mbtiles(path, {}), "no tiles"),
        (lambda path: write_mbtiles(path, {(0, 0, 0): gzip.compress(b"\x1a")}, format="pbf"), "vector tiles"),
        (lambda path: write_mbtiles(path, {(0, 0, 0): "<svg/>"}), "not a PNG, JPEG or WebP"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_with_the_cause(tmp_path, make, why):
    make(path := tmp_path / "map.mbtiles")
    with pytest.raises(UserError, match=f"map.mbtiles.*{why}"):
        MbTiles(path).source("")


def test_a_torn_tile_is_an_error_and_spoils_no_other(tmp_path):
    tiles = MbTiles(write_mbtiles(tmp_path / "a", {(1, 0, 1): picture()[:100], (1, 1, 1): picture()}))
    with pytest.raises(UserError, match="cannot be used"):
        tiles.tile(2, 0, 0)
    assert colour(tiles.tile(2, 2, 0), 9, 9) == RED


def test_the_page_gets_a_file_that_is_put_there_while_the_edge_runs(tmp_path):
    with ServedPage(tmp_path / "state", tiles=str(path := tmp_path / "map.mbtiles")) as served:
        assert "No such file" in served.get("/tiles").json()["fault"]
        write_mbtiles(path, {(5, 16, 20): picture()}, bounds="0, 41,11,49", attribution='<a href="x">&copy; Ours</a>')
        source = {"url": "tiles/{z}/{x}/{y}", "min_zoom": 2, "max_zoom": 5, "bounds": [0, 41, 11, 49]}
        assert served.get("/tiles").json() == {"tiles": source | {"attribution": "© Ours"}, "fault": None}
        assert served.get("/tiles/5/16/11").body == picture() and served.get("/tiles/5/0/0").status == 204


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("https://Maps.example/topo/{z}/{x}/{y}.png?key=a/b", "https://maps.example/topo/"),
        ("http://127.0.0.1:8080/wmts?path=a/b&z={z}&y={y}&x={x}", "http://127.0.0.1:8080/"),
        ("https://maps.example/a;b,'c'/z{z}/{x}/{y}", "https://maps.example/a%3Bb%2C%27c%27/"),
        ("/maps/a.mbtiles", None),
    ],
)
def test_the_policy_allows_only_the_tiles_folder(url, origin):
    assert tile_origin(url) == origin


@pytest.mark.parametrize(
    "line",
    [
        'tiles = "https://{s}.maps.example/{z}/{x}/{y}.png"',
        'tiles = "https://maps.example/{z}/{x}/{-y}.png"',
        'tiles = "https://maps.example/map.png"',
        'tiles = "https://me:secret@maps.example/{z}/{x}/{y}"',
        'tiles = "https://maps.example; img-src */{z}/{x}/{y}"',
        'tiles = "file:///maps/{z}/{x}/{y}"',
        'atak = "127.0.0.1:4242"',
        'atak = "tls://tak.example:8089"',
        'atak = "udp://127.0.0.1"',
    ],
)
def test_an_address_that_cannot_work_is_refused_with_the_config(tmp_path, line):
    (path := tmp_path / "config.toml").write_text(f'listen = "127.0.0.1:7447"\n{line}\n')
    with pytest.raises(UserError, match=line.split()[0] + "( must be| is|:) ") as raised:
        load_config(path, EdgeConfig)
    assert "secret" not in str(raised.value)
