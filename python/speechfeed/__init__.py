"""Batches of speech for a trainer: ``for batch in speechfeed.Loader("job.yaml")``.

Needs only NumPy. Warnings go to the ``speechfeed`` logger.
"""

from speechfeed._account import Account
from speechfeed._errors import (
    CheckpointError,
    FeedError,
    FeedTimeoutError,
    JobError,
    RankError,
    ServerError,
    SpeechfeedError,
)
from speechfeed._job import save_job
from speechfeed._loader import Loader

__version__ = "0.1.0"

__all__ = [
    "Account",
    "CheckpointError",
    "FeedError",
    "FeedTimeoutError",
    "JobError",
    "Loader",
    "RankError",
    "ServerError",
    "SpeechfeedError",
    "save_job",
]
