"""PyTorch Lightning: ``trainer.fit(model, speechfeed.lightning.DataModule("train.yaml"))``."""

from speechfeed._lightning import DataModule

__all__ = ["DataModule"]
