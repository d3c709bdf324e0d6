"""An actor on its way to a daemon or an edge, which may not be allowed to read the operator's files."""

import msgspec

from uav_runtime.common.errors import UserError

PIECE_BYTES = 128_000  # in base64 it still fits a request


class ModelPiece(msgspec.Struct):
    name: str
    offset: int
    content: bytes
    last: bool


def in_pieces(name: str, content: bytes) -> list[ModelPiece]:
    starts = range(0, len(content) or 1, PIECE_BYTES)
    return [ModelPiece(name, at, content[at : at + PIECE_BYTES], last=at == starts[-1]) for at in starts]


class ArrivingModel:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._content = bytearray()

    def add(self, piece: ModelPiece) -> bytes | None:
        """The whole model, with its last piece."""
        if piece.offset == 0:
            self._content.clear()
        if piece.offset != len(self._content) or piece.offset + len(piece.content) > self._most_bytes:
            raise UserError("the model is too large, or another is being installed")
        self._content += piece.content
        if not piece.last:
            return None
        content, self._content = bytes(self._content), bytearray()
        return content
