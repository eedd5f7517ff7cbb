"""The one error type that users are meant to read."""


class PocketburstError(ValueError):
    """Input that cannot be used. The message names the file or value, and the cause."""


class Cancelled(PocketburstError):
    """The caller has ended the work."""


def missing_extra(task: str, extra: str, error: ModuleNotFoundError) -> PocketburstError:
    package = (error.name or "its runtime").partition(".")[0]
    return PocketburstError(f'{task} needs {package}; in a clone, run: pip install ".[{extra}]"')
