"""The error that commands show without a traceback."""


class UserError(Exception):
    """Bad input or set-up. The message gives the place, the cause and, where there is one, the fix."""
