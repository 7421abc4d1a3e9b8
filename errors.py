"""Errors that a user can act on. The command line prints them without a traceback."""


class LiveCbctError(Exception):
    """The message names the cause and, where there is one, the fix."""


class InputError(LiveCbctError, ValueError):
    """A file, setting or request is refused. Nothing was changed."""


class DeviceError(LiveCbctError):
    """A sensor, capture card, port or GPU is missing or has failed."""
