"""What became of an epoch's utterances."""

from dataclasses import dataclass, field


@dataclass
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

    def __str__(self) -> str:
        resumed = f" from step {self.first_step}" if self.first_step else ""
        text = (
            f"epoch {self.epoch}{resumed}: {self.utterances} utterances delivered "
            f"({self.seconds / 3600:.2f} h in {self.batches} batches), {len(self.failed)} failed"
        )
        others = {"filler rows": self.filler, "shorter": self.shorter, "trimmed": self.trimmed}
        text += "".join(f", {count} {name}" for name, count in others.items() if count)
        reasons = "; ".join(f"{count} {reason}" for reason, count in self.left_out.items())
        return f"{text}; left out on all ranks: {reasons or 'none'}"


def add(total: Account, part: Account) -> None:
    """Count the batches of `part` in `total`."""
    total.batches += part.batches
    total.utterances += part.utterances
    total.seconds += part.seconds
    total.filler += part.filler
    total.failed |= part.failed
    total.shorter += part.shorter
    total.trimmed += part.trimmed


def warnings(part: Account) -> list[str]:
    """Return what the trainer's log should hear as soon as `part` is handed over."""
    lines = [f"utterance {k!r} gave way to a filler row: {why}" for k, why in part.failed.items()]
    if part.shorter:
        lines.append("some audio ends a little before its manifest says, and has its true length")
    if part.trimmed:
        lines.append("some audio lost up to 10 ms, as its manifest rounds its length down")
    return lines
