"""The error that commands show without a traceback."""

import msgspec

# What msgspec raises on bad data. TypeError is for a key that cannot be hashed.
MALFORMED = (msgspec.DecodeError, ValueError, RecursionError, TypeError, OverflowError)


class UserError(Exception):
    """Bad input or set-up. The message gives the place, the cause and, where there is one, the fix."""
