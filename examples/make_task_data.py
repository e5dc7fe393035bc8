"""Synthesises the data that the jobs in examples/tasks read, into the folder `data` there."""

import io
import json
import sys
import tarfile
import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from make_corpus import FORMANTS, RATE, vowel

Sound = NDArray[np.float64]

PITCHES = {"ann": 220.0, "bea": 175.0, "cy": 130.0, "dan": 95.0}
UTTERANCES = 32
LABELS_PER_SECOND = 50
MEETING_SECONDS = 40

rng = np.random.default_rng(0)


def wav(sound: Sound) -> bytes:
    """Return a 16-bit file."""
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((sound.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return content.getvalue()


def write(path: Path, content: bytes | list[str]) -> None:
    """Write bytes or lines, and make the folder for them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else "\n".join([*content, ""]).encode())


def speak(speaker: str) -> tuple[str, Sound, list[int]]:
    """Return a text, its sound, and the number of the vowel in each frame of 20 ms."""
    numbers = rng.integers(len(FORMANTS), size=rng.integers(6, 10))
    text = "".join(list(FORMANTS)[number] for number in numbers)
    vowels = [vowel(letter, PITCHES[speaker], rng) for letter in text]
    hop = RATE // LABELS_PER_SECOND
    labels = np.repeat(numbers, [len(sound) for sound in vowels])[hop // 2 :: hop]
    return text, np.concatenate(vowels), labels.tolist()


def write_utterances(folder: Path) -> None:
    """Write the same utterances as a list with labels, as noisy pairs, and as Emilia's tars."""
    rows, pairs = [], ["noisy,clean"]
    (folder / "emilia").mkdir(parents=True, exist_ok=True)
    with tarfile.open(folder / "emilia/000.tar", "w") as tar:
        for index in range(UTTERANCES):
            key, speaker = f"utt{index:02d}", list(PITCHES)[index % len(PITCHES)]
            text, sound, labels = speak(speaker)
            write(folder / f"speech/{key}.wav", wav(sound))
            write(folder / f"noisy/{key}.wav", wav(sound + 0.05 * rng.standard_normal(sound.size)))
            pairs.append(f"noisy/{key}.wav,speech/{key}.wav")
            about = {"text": text, "speaker": speaker, "language": "en", "dnsmos": 2.9 + index / 50}
            classes = {"emotion": ["calm", "glad", "sad"][index % 3], "tags": ",".join(text[:2])}
            row = {"key": key, "wav": f"data/speech/{key}.wav", "km": labels}
            rows.append(json.dumps(row | about | classes))
            for suffix, content in (("wav", wav(sound)), ("json", json.dumps(about).encode())):
                member = tarfile.TarInfo(f"{key}.{suffix}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    write(folder / "utterances.jsonl", rows)
    write(folder / "pairs.csv", pairs)
    write(folder / "vocab.txt", [f"{symbol} {i}" for i, symbol in enumerate(["<pad>", *FORMANTS])])


def write_meetings(folder: Path) -> None:
    """Write long recordings in which two speakers take turns, and sometimes overlap."""
    rows = []
    for index, speakers in enumerate((("ann", "dan"), ("bea", "cy"))):
        key, start = f"meeting{index}", 0.0
        turns: list[str] = []
        mixed = 0.002 * rng.standard_normal(MEETING_SECONDS * RATE)
        while start < MEETING_SECONDS - 3:
            speaker = speakers[len(turns) % 2]
            sound = speak(speaker)[1]
            mixed[round(start * RATE) :][: sound.size] += sound
            seconds = sound.size / RATE
            turns.append(f"SPEAKER {key} 1 {start:.3f} {seconds:.3f} <NA> <NA> {speaker} <NA> <NA>")
            start += seconds + rng.uniform(-0.3, 1.2)
        write(folder / f"long/{key}.wav", wav(mixed))
        write(folder / f"turns/{key}.rttm", turns)
        files = {"wav": f"data/long/{key}.wav", "rttm": f"data/turns/{key}.rttm"}
        rows.append(json.dumps({"key": key} | files))
    write(folder / "meetings.jsonl", rows)


def write_rooms_and_noises(folder: Path) -> None:
    """Write impulse responses and noises to augment with."""
    for index in range(3):
        response = 0.1 * rng.standard_normal(RATE // 4) * np.geomspace(1, 1e-3, RATE // 4)
        response[0] = 0.9
        write(folder / f"rooms/{index}.wav", wav(response))
        write(folder / f"noises/{index}.wav", wav(0.1 * rng.standard_normal(3 * RATE)))


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "tasks/data"
    write_utterances(folder)
    write_meetings(folder)
    write_rooms_and_noises(folder)
    print(f"wrote the data to {folder}")


if __name__ == "__main__":
    main()
