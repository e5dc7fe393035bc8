"""What became of an epoch's utterances."""

import logging
from dataclasses import dataclass, field
from typing import Any

from speechfeed._log import OnceLog, logger

_MAX_NOTES = 100


@dataclass(kw_only=True)
class Account:
    """What one rank was handed in one epoch, from `first_step` on.

    Attributes:
        epoch: The epoch.
        first_step: 0, or the step at which the epoch was resumed.
        left_out: For each reason, the utterances that the plan gives to no rank.
        batches: The batches handed over.
        utterances: Their rows with `valid` = 1.
        seconds: The audio in those rows.
        filler: Their rows with `valid` = 0, which even out the ranks or stand in for bad audio.
        failed: For the key of each utterance that could not be decoded, the reason.
        shorter: The utterances that end a little before their trusted length.
        trimmed: The utterances that were cut to their trusted length.
        silent: Those that got no noise or reverberation, as they or the recording are all zeros.
        bad_recordings: For the key of each damaged noise or impulse response, the reason.
        notes: The latest messages of the job's Python functions, such as what they printed.
    """

    epoch: int
    first_step: int
    left_out: dict[str, int] = field(default_factory=dict)
    batches: int = 0
    utterances: int = 0
    seconds: float = 0.0
    filler: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    shorter: int = 0
    trimmed: int = 0
    silent: int = 0
    bad_recordings: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        resumed = f" from step {self.first_step}" if self.first_step else ""
        utterances = "1 utterance" if self.utterances == 1 else f"{self.utterances} utterances"
        batches = "1 batch" if self.batches == 1 else f"{self.batches} batches"
        text = (
            f"epoch {self.epoch}{resumed}: {utterances} delivered "
            f"({self.seconds / 3600:.2f} h in {batches}), {len(self.failed)} failed"
        )
        bad_recordings = len(self.bad_recordings)
        others = {
            "filler row" if self.filler == 1 else "filler rows": self.filler,
            "shorter": self.shorter,
            "trimmed": self.trimmed,
            "silent": self.silent,
            "bad recording" if bad_recordings == 1 else "bad recordings": bad_recordings,
        }
        text += "".join(f", {count} {name}" for name, count in others.items() if count)
        reasons = "; ".join(f"{count} {reason}" for reason, count in self.left_out.items())
        return f"{text}; left out on all ranks: {reasons or 'none'}"


class AccountKeeper:
    """Adds up one rank's batches, and logs their warnings and each finished epoch.

    Attributes:
        finished: The account of the last epoch whose last batch was handed over.
    """

    def __init__(self, rank: int, log: OnceLog) -> None:
        self.finished: Account | None = None
        self.rank = rank
        self._log = log
        self._current = Account(epoch=0, first_step=0)

    def enter(self, epoch: dict[str, Any], goes_on: bool) -> None:
        """Begin the account of `epoch`, or keep the one under way if it `goes_on` from that."""
        if not (self._current.batches and goes_on):
            self._current = Account(epoch=epoch["epoch"], first_step=epoch["first"])
        self._current.left_out = {g["reason"]: g["count"] for g in epoch.get("left_out", ())}
        if self.rank == 0:  # All ranks are told the same, and usually share a log.
            for warning in epoch["warnings"] or ():
                self._log.warn(warning)
            if changed := epoch.get("changed"):
                self._log.warn(changed)

    def count(self, batch: Account, is_last: bool) -> None:
        """Count a batch that was handed over."""
        for warning in _warnings(batch):
            self._log.warn(warning)
        _add(self._current, batch)
        if is_last:
            self.finished, self._current = self._current, Account(epoch=0, first_step=0)
            level = logging.WARNING if self.finished.failed else logging.INFO
            logger.log(level, "speechfeed: rank %d, %s", self.rank, self.finished)


def _add(total: Account, part: Account) -> None:
    """Count the batches of `part` in `total`."""
    total.batches += part.batches
    total.utterances += part.utterances
    total.seconds += part.seconds
    total.filler += part.filler
    total.failed |= part.failed
    total.shorter += part.shorter
    total.trimmed += part.trimmed
    total.silent += part.silent
    total.bad_recordings |= part.bad_recordings
    total.notes = (total.notes + part.notes)[-_MAX_NOTES:]


def _warnings(part: Account) -> list[str]:
    """Return the warnings to log as soon as `part` is handed over."""
    lines = [f"utterance {k!r} gave way to a filler row: {why}" for k, why in part.failed.items()]
    if part.shorter:
        lines.append("some audio ends a little before its manifest says, and has its true length")
    if part.trimmed:
        lines.append("some audio lost up to 10 ms, as its manifest rounds its length down")
    if part.silent:
        lines.append("some audio got no noise or reverberation, as it or the recording is silent")
    for key, why in part.bad_recordings.items():
        lines.append(f"some audio went without the recording {key!r}: {why}")
    return lines + part.notes
