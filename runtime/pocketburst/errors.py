"""The one error type that users are meant to read."""


class PocketburstError(ValueError):
    """Input that cannot be used. The message names the file or value, and the cause."""


class Cancelled(PocketburstError):
    """The caller has ended the work."""
