"""Reads the map's background from an MBTiles file. Tiles are asked for as web maps do, with row 0 in the north."""

import contextlib
import html
import io
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from PIL import Image

from uav_runtime.common.errors import UserError

MAX_ZOOM = 24
MOST_COARSER, MOST_FINER = 8, 3  # zooms away, from which a tile that the file lacks is made
TILE_PX, LARGEST_PX = 256, 4096
_TYPES = {rb"\x89PNG": "image/png", rb"\xff\xd8\xff": "image/jpeg", rb"(?s)RIFF....WEBP": "image/webp"}


class TileSource(msgspec.Struct):
    """As the page is given it."""

    url: str
    min_zoom: int = 0
    max_zoom: int = 19  # as far as most servers go
    bounds: tuple[float, float, float, float] | None = None  # west, south, east and north
    attribution: str = ""


class Tile(NamedTuple):
    content_type: str
    body: bytes


class MbTiles:
    """Each call opens the file, so it may be replaced at any time. Raises UserError."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def source(self, url: str) -> TileSource:
        with self._opened() as sql:
            query = "SELECT zoom_level, tile_data FROM tiles WHERE zoom_level = ? LIMIT 1"
            samples = dict(row for zoom in range(MAX_ZOOM + 1) for row in sql.execute(query, [zoom]))
            if not samples:
                raise ValueError("it has no tiles")
            _tile(samples[max(samples)])
            about, bounds = {}, None
            with contextlib.suppress(sqlite3.OperationalError):  # Some programs write no metadata.
                about = {name: str(value or "") for name, value in sql.execute("SELECT name, value FROM metadata")}
            with contextlib.suppress(ValueError):
                west, south, east, north = map(float, about.get("bounds", "").split(","))
                bounds = (west, south, east, north) if west < east and -90 <= south < north <= 90 else None
        attribution = html.unescape(re.sub(r"<[^>]*>", "", about.get("attribution", "")[:2000]))
        return TileSource(url, max(min(samples) - MOST_FINER, 0), max(samples), bounds, attribution)

    def tile(self, zoom: int, x: int, y: int) -> Tile | None:
        if not (0 <= zoom <= MAX_ZOOM and 0 <= x < 1 << zoom and 0 <= y < 1 << zoom):
            return None
        with self._opened() as sql:
            for _, _, tile in _within(sql, zoom, x, y, 1):
                return tile
            if not (made := _from_coarser(sql, zoom, x, y) or _from_finer(sql, zoom, x, y)):
                return None
        made.save(png := io.BytesIO(), "PNG", compress_level=1)
        return Tile("image/png", png.getvalue())

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.open("rb").close()  # SQLite would not say why it cannot.
            with contextlib.closing(sqlite3.connect(f"{self._path.absolute().as_uri()}?immutable=1", uri=True)) as sql:
                yield sql
        except sqlite3.Error as error:
            raise UserError(f"the map {self._path} is damaged, or is no MBTiles file: {error}") from error
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            why = getattr(error, "strerror", None) or error
            raise UserError(f"the map {self._path} cannot be used: {why}") from error


def _within(sql: sqlite3.Connection, zoom: int, x: int, y: int, side: int) -> Iterator[tuple[int, int, Tile]]:
    """The tiles of a square, with their steps east and south from its corner. The file's rows count from the south."""
    top = (1 << zoom) - 1 - y
    query = """SELECT tile_column, tile_row, tile_data FROM tiles
        WHERE zoom_level = ? AND tile_column BETWEEN ? AND ? AND tile_row BETWEEN ? AND ?"""
    for column, row, body in sql.execute(query, [zoom, x, x + side - 1, top - side + 1, top]):
        if body:
            yield column - x, top - row, _tile(body)


def _tile(body: object) -> Tile:
    """By its bytes, since a file's `format` is often missing or wrong."""
    if isinstance(body, bytes):
        for start, content_type in _TYPES.items():
            if re.match(start, body):
                return Tile(content_type, body)
        if body.startswith((b"\x1f\x8b", b"\x1a")):  # gzip, or a layer of a bare protobuf
            raise ValueError("it holds vector tiles: export it as PNG or JPEG tiles")
    raise ValueError("a tile in it is not a PNG, JPEG or WebP picture")


def _image(tile: Tile) -> Image.Image:
    image = Image.open(io.BytesIO(tile.body), formats=["PNG", "JPEG", "WEBP"])
    if max(image.size) > LARGEST_PX:
        raise ValueError(f"a tile in it is over {LARGEST_PX} pixels wide")
    return image.convert("RGBA")


def _from_coarser(sql: sqlite3.Connection, zoom: int, x: int, y: int) -> Image.Image | None:
    for up in range(1, min(MOST_COARSER, zoom) + 1):
        for _, _, tile in _within(sql, zoom - up, x >> up, y >> up, 1):
            image, side = _image(tile), 1 << up
            east, south, across, down = x % side, y % side, image.width / side, image.height / side
            part = east * across, south * down, (east + 1) * across, (south + 1) * down
            return image.resize((TILE_PX, TILE_PX), Image.Resampling.BILINEAR, part)
    return None


def _from_finer(sql: sqlite3.Connection, zoom: int, x: int, y: int) -> Image.Image | None:
    for down in range(1, MOST_FINER + 1):
        if tiles := list(_within(sql, zoom + down, x << down, y << down, 1 << down)):
            image, side_px = Image.new("RGBA", (TILE_PX, TILE_PX)), TILE_PX >> down
            for east, south, tile in tiles:
                small = _image(tile).resize((side_px, side_px), Image.Resampling.BOX)
                image.paste(small, (east * side_px, south * side_px))
            return image
    return None
