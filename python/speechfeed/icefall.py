"""icefall's trainers: ``train_dl = speechfeed.icefall.DataLoader("cuts_train.jsonl.gz", args)``."""

from speechfeed._icefall import DataLoader

__all__ = ["DataLoader"]
