"""Reads the labels of a folder of pictures. A picture without labels has nobody in it."""

import csv
import math
from dataclasses import dataclass
from pathlib import Path

from uav_runtime.common.errors import UserError

COLUMNS = ["picture", "x0", "y0", "x1", "y1"]


@dataclass(frozen=True)
class Labels:
    boxes: dict[Path, list[list[float]]]  # the corners of each picture's boxes
    relative: bool  # the corners are shares of the picture's size, not pixels

    def of(self, picture, width, height):
        scale = [width, height] * 2 if self.relative else [1] * 4
        return [[edge * factor for edge, factor in zip(box, scale, strict=True)] for box in self.boxes.get(picture, [])]


def read_labels(path, pictures, classes=()):
    """`path` is a CSV file, or a folder of YOLO text files, of whose classes only `classes` count if any are given."""
    if path.is_dir():
        return Labels(_read_yolo(path, pictures, classes), relative=True)
    if classes:
        raise UserError(f"{path} has no classes to choose from: --class is for YOLO labels")
    return Labels(_read_csv(path, pictures), relative=False)


def _lines(path):
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _numbers(cells, count, place):
    try:
        numbers = [float(cell) for cell in cells]
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise UserError(f"{place}: expected {count} numbers such as 12.5, but found {cells}")
    return numbers


def _header(lines, path):
    """The header's line number, the separator, and where each of COLUMNS is."""
    for number, line in enumerate(lines, 1):
        for separator in ",;\t":
            names = [name.strip().lower() for name in next(csv.reader([line], delimiter=separator), [])]
            if all(names.count(name) == 1 for name in COLUMNS):
                return number, separator, [names.index(name) for name in COLUMNS]
    raise UserError(f"{path} has no header that names each of the columns {', '.join(COLUMNS)} once")


def _read_csv(path, pictures):
    lines, by_name, boxes = _lines(path), {picture.name: picture for picture in pictures}, {}
    start, separator, places = _header(lines, path)
    for number, row in enumerate(csv.reader(lines[start:], delimiter=separator, skipinitialspace=True), start + 1):
        name, *corners = [row[at].strip() if at < len(row) else "" for at in places]
        if not name and not any(corners):
            continue
        place = f"{path}, line {number}"
        if name not in by_name:
            raise UserError(f"{place}: the folder has no picture {name!r}")
        x0, y0, x1, y1 = box = _numbers(corners, 4, place)
        if x1 <= x0 or y1 <= y0:
            raise UserError(f"{place}: x1 and y1 are the far corner, so they must exceed x0 and y0")
        boxes.setdefault(by_name[name], []).append(box)
    return boxes


def _read_yolo(folder, pictures, classes):
    files = {picture: file for picture in pictures if (file := folder / f"{picture.stem}.txt").exists()}
    if not files:
        raise UserError(f"{folder} has no .txt file named after any of the pictures")
    boxes = {picture: [] for picture in files}
    for picture, file in files.items():
        for number, line in enumerate(_lines(file), 1):
            if not line.strip():
                continue
            kind, x, y, width, height = _numbers(line.split(), 5, f"{file}, line {number}")
            if not all(0 <= share <= 1 for share in (x, y, width, height)):
                raise UserError(f"{file}, line {number}: the centre and size must be shares of the picture, 0 to 1")
            if not classes or kind in classes:
                boxes[picture].append([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
    return boxes
