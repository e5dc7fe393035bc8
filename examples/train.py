"""Trains a small model to predict the next frame of speech.

torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/train.py
"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

import speechfeed

CONTEXT = 4


class NextFrame(nn.Module):
    """Predicts each frame from the CONTEXT frames before it."""

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.ConstantPad1d((CONTEXT, -1), 0.0),
            nn.Conv1d(bins, 64, CONTEXT),
            nn.GELU(),
            nn.Conv1d(64, bins, 1),
        )

    def forward(self, frames: Tensor) -> Tensor:
        predicted: Tensor = self.layers(frames.transpose(1, 2))
        return predicted.transpose(1, 2)


def batch_loss(model: nn.Module, features: Tensor, lengths: Tensor, valid: Tensor) -> Tensor:
    """Return the mean error over real frames: no padding, and no filler rows (`valid` = 0)."""
    frames = nn.functional.layer_norm(features, features.shape[-1:])
    counts = (torch.arange(frames.shape[1]) < lengths[:, None]) & (valid[:, None] != 0)
    errors: Tensor = (model(frames) - frames).square().mean(dim=-1)
    return (errors * counts).sum() / counts.sum().clamp(min=1)


def train(job: Path, epochs: int) -> None:
    with speechfeed.Loader(job, tensors="torch") as loader:
        assert loader.feat_dim, "the job must make features"
        model = DistributedDataParallel(NextFrame(loader.feat_dim))
        optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
        for epoch in range(epochs):
            steps, total = len(loader), torch.zeros(())
            # All ranks take the same number of steps, so the loop needs no join or barrier.
            for batch in loader:
                loss = batch_loss(
                    model, batch["features"], batch["feature_lengths"], batch["valid"]
                )
                optimizer.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                optimizer.step()
                total += loss.detach()
            dist.all_reduce(total)
            if loader.rank == 0:
                print(f"epoch {epoch}: loss {total / steps / loader.world_size:.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", type=Path, default=Path(__file__).with_name("job.yaml"))
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()
    torch.manual_seed(0)
    dist.init_process_group("gloo")
    train(args.job, args.epochs)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
