"""Hugging Face: `prepare` and its helpers for Accelerate, and two Trainers."""

from typing import TYPE_CHECKING, Any

from speechfeed._accelerate import gather_for_metrics, model_inputs, prepare

if TYPE_CHECKING:
    from speechfeed._trainer import Seq2SeqTrainer, Trainer

__all__ = ["Seq2SeqTrainer", "Trainer", "gather_for_metrics", "model_inputs", "prepare"]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    # Accelerate's users need not have transformers.
    if name in ("Seq2SeqTrainer", "Trainer"):
        from speechfeed import _trainer

        return getattr(_trainer, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
