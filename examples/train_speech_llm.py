"""Teaches a small language model to transcribe, from a plain ASR manifest and in packed batches.

python examples/train_speech_llm.py train.jsonl dev.jsonl

Whisper's encoder and the language model stay as they are, and a projector between them is trained.
It runs on a CPU. Start it with torchrun for several GPUs.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils.hub import cached_file

from speechfeed.huggingface import Trainer

# SmolLM2 has no token for audio, so one that chats do not use stands for it.
PLACEHOLDER = "<file_sep>"
# The encoder makes a frame of every 320 samples, and four frames become one token.
FRAMES_A_SECOND, STACK, SAMPLES_A_TOKEN = 50, 4, 1280


def chat_job(manifest: str, batch: dict[str, Any], args: argparse.Namespace) -> dict[str, Any]:
    count = f"(n + {SAMPLES_A_TOKEN - 1}) // {SAMPLES_A_TOKEN}"
    chat = {
        "messages": [
            {"role": "system", "content": "Transcribe."},
            {"role": "user", "content": PLACEHOLDER},
            {"role": "assistant", "content": "{text}"},
        ],
        "tokenizer": cached_file(args.llm, "tokenizer.json"),
        "template": cached_file(args.llm, "tokenizer_config.json"),
        "expand": {PLACEHOLDER: {"from": "audio", "count": count}},
    }
    return {
        "data": manifest,
        "filter": {"max_seconds": args.max_seconds, "max_tokens": args.pack},
        "stages": [
            {"resample": {"rate": 16000}},
            {"whisper": {"pad_to_seconds": args.max_seconds}},
            {"chat": chat},
        ],
        "batch": batch,
        "collate": [
            {"name": "input_ids", "from": "tokens"},
            {"name": "labels"},
            {"name": "input_features", "from": "features", "time_last": True},
            {"name": "samples", "from": "audio", "take": "length"},
        ],
    }


class SpeechLLM(torch.nn.Module):
    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        whisper: Any = transformers.WhisperModel.from_pretrained(args.encoder)
        self.encoder = whisper.encoder
        # Whisper takes 30 s unless its table of positions is cut.
        frames = self.encoder.config.max_source_positions = args.max_seconds * FRAMES_A_SECOND
        positions = self.encoder.embed_positions.weight[:frames]
        self.encoder.embed_positions = torch.nn.Embedding.from_pretrained(positions)  # type: ignore[no-untyped-call]
        fewer = {"num_hidden_layers": args.layers} if args.layers else {}
        self.llm: Any = transformers.AutoModelForCausalLM.from_pretrained(
            args.llm, dtype=torch.float32, **fewer
        )
        self.requires_grad_(False)
        width = self.llm.config.hidden_size
        self.projector = torch.nn.Sequential(
            torch.nn.Linear(STACK * self.encoder.config.d_model, width),
            torch.nn.GELU(),
            torch.nn.Linear(width, width),
        )
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(args.llm)
        self.placeholder = tokenizer.convert_tokens_to_ids(PLACEHOLDER)

    def hear(self, input_features: torch.Tensor, samples: torch.Tensor) -> torch.Tensor:
        """Return an embedding for each placeholder of the batch, in their order."""
        frames = self.encoder(input_features).last_hidden_state
        stacked = frames.reshape(len(frames), -1, STACK * frames.shape[-1])
        starts = SAMPLES_A_TOKEN * torch.arange(stacked.shape[1], device=samples.device)
        heard: torch.Tensor = self.projector(stacked[starts < samples[:, None]])
        return heard

    def forward(
        self,
        input_ids: torch.Tensor,
        labels: torch.Tensor,
        input_features: torch.Tensor,
        samples: torch.Tensor,
        position_ids: torch.Tensor | None = None,
    ) -> dict[str, torch.Tensor]:
        embedded = self.llm.get_input_embeddings()(input_ids)
        heard = self.hear(input_features, samples).to(embedded.dtype)
        embedded[input_ids == self.placeholder] = heard
        # Positions keep packed examples apart, as long as there is no cache and no attention mask.
        states = self.llm.model(inputs_embeds=embedded, position_ids=position_ids, use_cache=False)
        bears_loss = labels[:, 1:] != -100
        logits = self.llm.lm_head(states.last_hidden_state[:, :-1][bears_loss])
        return {"loss": torch.nn.functional.cross_entropy(logits, labels[:, 1:][bears_loss])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="the manifest to train on")
    parser.add_argument("dev", help="the manifest to evaluate on")
    parser.add_argument("--encoder", default="openai/whisper-tiny")
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--layers", type=int, help="keep only so many of the language model's")
    parser.add_argument("--max-seconds", type=int, default=20, choices=range(2, 31, 2))
    parser.add_argument("--pack", type=int, default=1024, help="the tokens in a row")
    parser.add_argument("--rows", type=int, default=1)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--output", default="speech-llm")
    args = parser.parse_args()

    transformers.set_seed(0)
    model, packs = SpeechLLM(args), {"pack": {"tokens": args.pack, "rows": args.rows}}
    trainer = Trainer(
        model,
        transformers.TrainingArguments(
            args.output,
            max_steps=args.steps,
            learning_rate=1e-3,
            logging_steps=max(args.steps // 100, 1),
            save_strategy="no",
            prediction_loss_only=True,
        ),
        train_dataset=chat_job(args.train, packs, args),
    )

    def report(when: str, batch: dict[str, Any]) -> None:
        loss = trainer.evaluate(chat_job(args.dev, batch, args))["eval_loss"]
        if trainer.is_world_process_zero():
            print(f"{when}: loss {loss:.6f}")

    report("before, packed", packs)
    trainer.train()
    report("after, packed", packs)
    report("after, one by one", {"size": 1})
    if trainer.is_world_process_zero():
        torch.save(model.projector.state_dict(), Path(args.output) / "projector.pt")


if __name__ == "__main__":
    main()
