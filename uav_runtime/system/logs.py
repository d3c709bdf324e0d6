"""How a service's processes write their log."""

import logging


def printable(text: str) -> str:
    """Names and messages come from users' files and programs, and must not drive the terminal or forge a line."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("uav_runtime").setLevel(logging.INFO)
