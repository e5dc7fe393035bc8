"""NeMo: ``trainer.fit(model, speechfeed.nemo.DataModule("job.yaml", val="job.yaml"))``."""

from speechfeed._nemo import DataModule

__all__ = ["DataModule"]
