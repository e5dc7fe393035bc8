"""Trains a small end-to-end diarizer on diarization.yaml. Run ../make_task_data.py first."""

import itertools
from pathlib import Path

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

import speechfeed

EPOCHS = 12
BINS = 80
SPEAKERS = 3


def row_losses(logits: torch.Tensor, speakers: torch.Tensor) -> torch.Tensor:
    """Return each row's loss under the numbering of its speakers that fits best."""
    losses = [
        binary_cross_entropy_with_logits(logits, speakers[..., order], reduction="none").mean(
            (1, 2)
        )
        for order in map(list, itertools.permutations(range(SPEAKERS)))
    ]
    return torch.stack(losses).amin(0)


def main() -> None:
    torch.manual_seed(0)
    with speechfeed.Loader(Path(__file__).with_name("diarization.yaml"), tensors="torch") as loader:
        model = torch.nn.Sequential(
            torch.nn.BatchNorm1d(BINS),
            torch.nn.Conv1d(BINS, 32, 9, padding=4),
            torch.nn.ReLU(),
            torch.nn.Conv1d(32, SPEAKERS, 9, padding=4),
        )
        optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
        for epoch in range(EPOCHS):
            losses = []
            for batch in loader:
                logits = model(batch["features"].transpose(1, 2)).transpose(1, 2)
                weighed = row_losses(logits, batch["speakers"]) * batch["valid"]
                loss = weighed.sum() / max(batch["step_rows"], 1)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
            print(f"epoch {epoch}: loss {sum(losses) / len(losses):.4f}")


if __name__ == "__main__":
    main()
