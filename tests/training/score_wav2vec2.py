"""One rank of an evaluation: JOB OUT. Rank 0 saves each real row's key and logits."""

import sys

import torch
from accelerate import Accelerator
from transformers import Wav2Vec2ForCTC

from speechfeed.huggingface import gather_for_metrics, prepare

MODEL = "facebook/wav2vec2-base-960h"


@torch.no_grad()
def row_logits(model, batch):
    """This model takes no attention mask, so padding would change its output."""
    rows = zip(batch["audio"], batch["audio_lengths"], strict=True)
    return [model(audio[None, :length]).logits[0] for audio, length in rows]


def main(job, out):
    accelerator = Accelerator(cpu=True)
    model = Wav2Vec2ForCTC.from_pretrained(MODEL).eval()
    rows = []
    with prepare(accelerator, job, train=False) as loader:
        for batch in loader:
            values = (batch["keys"], batch["text"], row_logits(model, batch))
            rows += zip(*gather_for_metrics(accelerator, batch, values), strict=True)
        filler = int(accelerator.reduce(torch.tensor(loader.account.filler), "sum"))
    if accelerator.is_main_process:
        torch.save({"rows": rows, "filler": filler}, out)
    accelerator.end_training()


if __name__ == "__main__":
    main(*sys.argv[1:])
