"""The exceptions that a Loader raises."""


class SpeechfeedError(Exception):
    """The base of every exception of this package."""


class JobError(SpeechfeedError):
    """The job cannot run as written: a bad key, a missing or malformed manifest, bad data."""


class CheckpointError(SpeechfeedError):
    """A saved state is malformed, or belongs to another job or other data."""


class RankError(SpeechfeedError):
    """Two processes claim one rank, or the ranks disagree about the plan."""


class FeedError(SpeechfeedError):
    """A batch could not be made."""


class ServerError(SpeechfeedError):
    """The server could not be started, or does not speak this client's protocol."""


class FeedTimeoutError(SpeechfeedError, TimeoutError):
    """Nothing came within the loader's timeout. The message says what was awaited."""
