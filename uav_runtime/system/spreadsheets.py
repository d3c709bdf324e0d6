"""What a spreadsheet leaves in the text files that it saves."""

import re

# #N/A and its translations; #DIV/0!, #NAME? and their like in any language; a column too narrow; LibreOffice's codes.
_ERROR = re.compile(r"#(N/[A-Z]|NV|Н/Д)|#[^\s#]+[!?]|#{3,}|Err:\d+", re.IGNORECASE)


def is_error_value(cell: str) -> bool:
    """Most of them start with `#`, as a comment does."""
    return _ERROR.fullmatch(cell.strip()) is not None
