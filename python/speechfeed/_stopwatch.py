"""Measures waits in the time that the process runs, so that a suspended job does not time out."""

import time

LONGEST_STEP = 1.0
# A step that overruns by more than this was not merely scheduled late.
_LATENESS = 0.5


class Stopwatch:
    """Must be read at least every `LONGEST_STEP` seconds. It leaves out a longer gap."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._read_at = time.monotonic()

    def read(self) -> float:
        """Return the seconds since it was made."""
        now = time.monotonic()
        step, self._read_at = now - self._read_at, now
        if step <= LONGEST_STEP + _LATENESS:
            self._seconds += step
        return self._seconds
