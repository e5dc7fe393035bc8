"""Streams one epoch of the example corpus to two ranks."""

from pathlib import Path

import speechfeed

JOB = Path(__file__).with_name("job.yaml")


def main() -> None:
    # In a training each rank is a process, and speechfeed.Loader(JOB) finds its rank by itself.
    with (
        speechfeed.Loader(JOB, rank=0, world_size=2) as rank0,
        speechfeed.Loader(JOB, rank=1, world_size=2) as rank1,
    ):
        steps, utterances = len(rank0), 0
        for batches in zip(rank0, rank1, strict=True):
            for batch in batches:
                utterances += int(batch["valid"].sum())
                print(
                    f"step {batch['step']} rank {batch['rank']}: "
                    f"features {list(batch['features'].shape)} of {' '.join(batch['keys'])}"
                )
    print(f"{utterances} utterances in {steps} steps on each of 2 ranks")


if __name__ == "__main__":
    main()
