"""Finds the metadata in a picture file, and tells whether the file is whole, without decoding any pixels."""

import zlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

JPEG, PNG, RIFF = b"\xff\xd8", b"\x89PNG", b"RIFF"
TIFFS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # The last two are BigTIFF.
_SCAN, APP1 = 0xDA, 0xE1
_FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_EXIF_MARK, _XMP_MARK = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
MAX_PARTS = 20_000  # A 64 MB PNG in the usual chunks of 8 kB has 8,000.
MAX_TEXT_BYTES = 1_000_000

Data = bytes | memoryview


class Metadata(NamedTuple):
    exif: Data | None = None  # in TIFF's layout, so a TIFF file is its own
    xmp: Data | None = None


class Part(NamedTuple):
    """A JPEG segment, or a PNG or RIFF chunk. `start` and `end` bound its content."""

    kind: int | bytes
    start: int
    end: int


def jpeg_segments(data: Data) -> Iterator[Part]:
    """Up to and including the header of the first scan."""
    at = 2
    for _ in range(MAX_PARTS):
        if at + 4 > len(data) or data[at] != 0xFF:
            return
        if data[at + 1] == 0xFF:  # padding
            at += 1
            continue
        marker, end = data[at + 1], at + 2 + int.from_bytes(data[at + 2 : at + 4])
        yield Part(marker, at + 4, end)
        if marker == _SCAN:
            return
        at = end


def _png_chunks(data: Data) -> Iterator[Part]:
    at = 8
    while at + 8 <= len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4])
        yield Part(bytes(data[at + 4 : at + 8]), at + 8, end)
        at = end + 4


def _riff_chunks(data: Data) -> Iterator[Part]:
    at = 12
    while at + 8 <= len(data):
        end = at + 8 + int.from_bytes(data[at + 4 : at + 8], "little")
        yield Part(bytes(data[at : at + 4]), at + 8, end)
        at = end + end % 2


def looks_unfinished(data: bytes) -> bool:
    if data.startswith(JPEG):  # A thumbnail has an end marker of its own, so look only past the headers.
        return not any(part.kind == _SCAN and data.find(b"\xff\xd9", part.end) > 0 for part in jpeg_segments(data))
    if data.startswith(PNG):
        return data.rfind(b"IEND\xaeB`\x82") < 0
    if data.startswith(b"BM"):
        return len(data) < int.from_bytes(data[2:6], "little")
    if data.startswith(RIFF):
        return len(data) < 8 + int.from_bytes(data[4:8], "little")
    return not data[:16].strip(b"\0")  # It is empty, or reserved and not yet filled.


def pixels_start(data: Data) -> int:
    """Where a JPEG's first scan starts; a geotagger leaves all from there on as it is. 0 for any other file."""
    segments = jpeg_segments(data) if data[:2] == JPEG else ()
    return next((part.start for part in segments if part.kind == _SCAN), 0)


def stored_size(data: Data) -> tuple[int, int] | None:
    """The width and height of a JPEG, a PNG, or a WebP that may have metadata, before any turn that EXIF asks for."""
    if data[:2] == JPEG:
        starts = (part.start for part in jpeg_segments(data) if part.kind in _FRAME_HEADERS)
        return next(
            ((int.from_bytes(data[at + 3 : at + 5]), int.from_bytes(data[at + 1 : at + 3])) for at in starts), None
        )
    if data[:4] == PNG:
        return int.from_bytes(data[16:20]), int.from_bytes(data[20:24])
    if data[:4] == RIFF and data[12:16] == b"VP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    return None


def may_have_metadata(data: Data) -> bool:
    """Quick enough for the event loop: a video frame is told from a tagged still in microseconds."""
    start = bytes(data[:4])
    if start.startswith(JPEG):
        return any(part.kind == APP1 for part in jpeg_segments(data))
    return start in (PNG, RIFF, *TIFFS)


def metadata(data: Data) -> Metadata:
    """Raises `ValueError` or `zlib.error` if a block is there but cannot be unpacked."""
    start = bytes(data[:4])
    if start.startswith(JPEG):
        blocks = [bytes(data[part.start : part.end]) for part in jpeg_segments(data) if part.kind == APP1]
        exif, xmp = (
            next((block.removeprefix(mark) for block in blocks if block.startswith(mark)), None)
            for mark in (_EXIF_MARK, _XMP_MARK)
        )
        return Metadata(exif, xmp)
    if start == PNG:
        return _png_metadata(data)
    if start == RIFF:
        chunks = {part.kind: data[part.start : part.end] for part in islice(_riff_chunks(data), MAX_PARTS)}
        return Metadata(chunks.get(b"EXIF"), chunks.get(b"XMP "))
    return Metadata(data if start in TIFFS else None)


def _png_metadata(data: Data) -> Metadata:
    exif: Data | None = None
    xmp: Data | None = None
    for kind, start, end in islice(_png_chunks(data), MAX_PARTS):
        if kind == b"eXIf":
            exif = data[start:end]
        elif kind in (b"tEXt", b"zTXt", b"iTXt"):
            keyword, _, rest = bytes(data[start:end]).partition(b"\0")
            if keyword == b"XML:com.adobe.xmp":
                xmp = _png_text(kind, rest)
            elif keyword in (b"Raw profile type exif", b"Raw profile type APP1"):
                exif = exif or _raw_profile(_png_text(kind, rest))
            elif keyword == b"Raw profile type xmp":
                xmp = xmp or _raw_profile(_png_text(kind, rest))
    return Metadata(exif, xmp)


def _png_text(kind: int | bytes, after_keyword: bytes) -> bytes:
    if kind == b"tEXt":
        return after_keyword
    if kind == b"zTXt":
        packed, text = True, after_keyword[1:]
    else:  # Two flags, a language and a translated keyword come first.
        packed, text = after_keyword[:1] == b"\1", after_keyword[2:].split(b"\0", 2)[-1]
    return zlib.decompressobj().decompress(text, MAX_TEXT_BYTES) if packed else text


def _raw_profile(text: bytes) -> bytes:
    """ImageMagick and GIMP write the profile's name, its length, and then its bytes in hexadecimal."""
    return bytes.fromhex(b"".join(text.split()[2:]).decode())
