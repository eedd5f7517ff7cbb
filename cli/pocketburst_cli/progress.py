"""A progress line on stderr."""

import sys


class Progress:
    """Redraws one line on a terminal; elsewhere, as in a log, prints a line at each quarter."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.live = sys.stderr.isatty()
        self.shown = 0

    def __call__(self, done: int, total: int) -> None:
        percent = 100 * done // total
        if percent - self.shown >= (1 if self.live else 25) or done == total:
            self.shown = percent
            end = "\r" if self.live and done < total else "\n"
            print(f"{self.label} {percent:3}%", end=end, file=sys.stderr, flush=True)
