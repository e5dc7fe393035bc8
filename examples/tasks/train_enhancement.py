"""Trains a small masking network on enhancement.yaml. Run ../make_task_data.py first."""

from pathlib import Path

import torch

import speechfeed

EPOCHS = 30
FFT_SIZE = 512
BINS = FFT_SIZE // 2 + 1


class Masker(torch.nn.Module):
    """Scales each bin of a spectrogram by a share that it predicts from the frames around it."""

    def __init__(self) -> None:
        super().__init__()
        self.window = torch.hann_window(FFT_SIZE)
        self.shares = torch.nn.Sequential(
            torch.nn.Conv1d(BINS, 64, 3, padding=1),
            torch.nn.ReLU(),
            torch.nn.Conv1d(64, BINS, 1),
            torch.nn.Sigmoid(),
        )

    def forward(self, noisy: torch.Tensor) -> torch.Tensor:
        """Return the enhanced samples."""
        spectrum = torch.stft(noisy, FFT_SIZE, window=self.window, return_complex=True)
        masked = spectrum * self.shares(spectrum.abs().log1p())
        return torch.istft(masked, FFT_SIZE, window=self.window, length=noisy.shape[1])


def main() -> None:
    torch.manual_seed(0)
    model = Masker()
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    with speechfeed.Loader(Path(__file__).with_name("enhancement.yaml"), tensors="torch") as loader:
        for epoch in range(EPOCHS):
            losses = []
            for batch in loader:
                clean = batch["clean"]
                errors = (model(batch["audio"]) - clean).square().sum(1) / clean.square().sum(1)
                loss = (errors * batch["valid"]).sum() / max(batch["step_rows"], 1)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
            print(f"epoch {epoch}: loss {sum(losses) / len(losses):.4f}")


if __name__ == "__main__":
    main()
