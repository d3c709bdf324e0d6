"""Refuses, by name, the files that are not read and those of which a decoder would show only a part."""

import io
import re
from collections.abc import Mapping
from typing import Any

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from uav_runtime.common.errors import UserError

TiffTags = Mapping[int, Any]

_SAVE_JPEG = "set the camera to save JPEG as well, or convert the file"
_NOT_READ = {
    "a HEIC (HEIF) picture": rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)",
    "an AVIF picture": rb"....ftypavi[fs]",
    "a Canon raw file (CR3)": rb"....ftypcrx ",
    "a Canon raw file (CR2)": rb"II\*\0....CR\x02",
    "a Fujifilm raw file (RAF)": rb"FUJIFILMCCD-RAW",
    "an Olympus raw file (ORF)": rb"IIRO|IIRS|MMOR",
    "a Panasonic raw file (RW2)": rb"IIU\0",
    "a JPEG XL picture": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "a JPEG 2000 picture": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "a GIF": rb"GIF8[79]a",
    "a video": rb"....ftyp|RIFF....AVI ",
}
_SENSOR_DATA = (32803, 34892)  # the photometric interpretations of a colour filter array and of linear raw
_PREVIEW_OR_MASK = 0b101  # the bits of NewSubfileType that mark a page as a smaller copy or a mask of another
_MOST_PAGES = 64  # a picture's smaller copies and their masks number under forty
_MPO_FRAME_LIST = 0xB002
_OTHER_VIEWS = ("Multi-Frame Image (Panorama)", "Multi-Frame Image: (Multi-Angle)")  # as Pillow names MPO's frames


def check_format(payload: bytes) -> None:
    for name, signature in _NOT_READ.items():
        if re.match(signature, payload, re.DOTALL):
            raise UserError(f"this is {name}, which is not read: {_SAVE_JPEG}")


def check_frames(image: Image.Image) -> None:
    """Refuses a file of several pictures. A JPEG's previews, depth maps and stereo twin show no other ground."""
    if image.format == "MPO":
        frames = getattr(image, "mpinfo", {}).get(_MPO_FRAME_LIST, [])
        several = any(frame["Attribute"]["MPType"] in _OTHER_VIEWS for frame in frames[1:])
    else:
        several = image.format != "TIFF" and getattr(image, "is_animated", False)
    if several:
        raise UserError(f"this {image.format} file holds several pictures: send each as a task of its own")


def tiff_tags(payload: bytes) -> TiffTags:
    """The tags of a TIFF's one picture, or none for another format. Most raw files are TIFFs with a thumbnail first."""
    if not payload.startswith((b"II*\0", b"MM\0*", b"II+\0")):
        return {}
    first, *others = _pages(payload)
    if Tag.DNGVersion in first:
        raise UserError(f"this is a DNG raw file, which is not read: {_SAVE_JPEG}")
    if first.get(Tag.PhotometricInterpretation) in _SENSOR_DATA or (Tag.SubIFDs in first and not _is_picture(first)):
        raise UserError(f"this is a camera's raw file (such as NEF or ARW), which is not read: {_SAVE_JPEG}")
    if first.get(Tag.NewSubfileType, 0) & _PREVIEW_OR_MASK:
        raise UserError("this TIFF begins with a preview: save its full picture as a file of its own")
    if any(map(_is_picture, others)):
        raise UserError("this TIFF holds several pages: send each as a task of its own")
    return first


def _pages(payload: bytes) -> list[TiffTags]:
    header, file = payload[: 16 if payload.startswith(b"II+") else 8], io.BytesIO(payload)
    pages: dict[int, TiffTags] = {}
    offset = TiffImagePlugin.ImageFileDirectory_v2(header).next
    while offset and offset not in pages and len(pages) < _MOST_PAGES:
        file.seek(offset)
        page = pages[offset] = TiffImagePlugin.ImageFileDirectory_v2(header)
        page.load(file)
        offset = page.next
    if not pages or not next(iter(pages.values())):
        raise OSError("its tags are missing")
    return list(pages.values())


def _is_picture(page: TiffTags) -> bool:
    return Tag.ImageWidth in page and not page.get(Tag.NewSubfileType, 0) & _PREVIEW_OR_MASK
