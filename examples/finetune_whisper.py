"""Fine-tunes Whisper with Hugging Face's Trainer, and reports the word error rate.

python examples/finetune_whisper.py train.jsonl dev.jsonl --language en

Start it with torchrun for several GPUs. Paths in the manifests start at the working directory.
"""

import argparse
import functools
from typing import Any

import numpy as np
import transformers
from transformers.utils.hub import cached_file

from speechfeed.huggingface import Seq2SeqTrainer


def whisper_job(manifest: str, mode: str, args: argparse.Namespace, bins: int) -> dict[str, Any]:
    return {
        "data": manifest,
        "mode": mode,
        "filter": {"max_seconds": 30, "max_tokens": 448},
        "stages": [
            {"resample": {"rate": 16000}},
            {"whisper": {"bins": bins, "pad_to_seconds": 30, "mask": "attention_mask"}},
        ],
        "text": {
            "tokenizer": cached_file(args.model, "tokenizer.json"),
            "whisper": {"language": args.language},
        },
        "batch": {"size": args.batch_size},
        "collate": [
            {"name": "input_features", "from": "features", "time_last": True},
            {"name": "attention_mask"},
            {"name": "labels", "from": "tokens", "pad": -100},
        ],
    }


def word_errors(said: list[str], heard: list[str]) -> int:
    """Return the fewest insertions, deletions and substitutions between two lists of words."""
    row = list(range(len(heard) + 1))
    for i, word in enumerate(said, 1):
        above, row = row, [i]
        for j, other in enumerate(heard):
            row.append(min(above[j] + (word != other), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def word_error_rate(tokenizer: Any, predicted: Any) -> dict[str, float]:
    def words(ids: Any) -> list[list[str]]:
        padded = np.where(ids == -100, tokenizer.pad_token_id, ids)
        return [text.split() for text in tokenizer.batch_decode(padded, skip_special_tokens=True)]

    said, heard = words(predicted.label_ids), words(predicted.predictions)
    return {"wer": sum(map(word_errors, said, heard)) / sum(map(len, said))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="the manifest to train on")
    parser.add_argument("dev", help="the manifest to evaluate on")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--language", default="en", help="none for an English-only model")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--max-length", type=int, default=225, help="tokens to generate")
    parser.add_argument("--output", default="whisper-finetuned")
    parser.add_argument("--resume", action="store_true", help="from the output's last checkpoint")
    args = parser.parse_args()

    processor: Any = transformers.WhisperProcessor.from_pretrained(args.model)
    model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(args.model)
    if args.language.lower() != "none":  # Without these, generate guesses the language.
        model.generation_config.language = args.language.partition("-")[0]
        model.generation_config.task = "transcribe"
    trainer = Seq2SeqTrainer(
        model,
        transformers.Seq2SeqTrainingArguments(
            args.output,
            max_steps=args.steps,
            learning_rate=1e-5,
            logging_steps=max(args.steps // 100, 1),
            eval_strategy="steps",
            eval_steps=500,
            save_steps=500,
            predict_with_generate=True,
            generation_max_length=args.max_length,
        ),
        train_dataset=whisper_job(args.train, "train", args, model.config.num_mel_bins),
        eval_dataset=whisper_job(args.dev, "valid", args, model.config.num_mel_bins),
        processing_class=processor,
        compute_metrics=functools.partial(word_error_rate, processor.tokenizer),
    )
    trainer.train(resume_from_checkpoint=args.resume)


if __name__ == "__main__":
    main()
