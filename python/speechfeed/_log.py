"""The trainer's log."""

import logging

logger = logging.getLogger("speechfeed")


class OnceLog:
    """Logs each warning once, however many epochs and reconnections repeat it."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def warn(self, message: str) -> None:
        """Log `message` unless it has been logged before."""
        if message not in self._seen:
            self._seen.add(message)
            logger.warning("speechfeed: %s", message)
