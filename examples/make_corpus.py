"""Synthesises a tiny corpus into examples/corpus: strings of vowels, with their transcripts."""

import json
import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

RATE = 16000
UTTERANCES = 44
# The first three resonances of the vocal tract, in Hz.
FORMANTS = {
    "a": (730, 1090, 2440),
    "e": (530, 1840, 2480),
    "i": (270, 2290, 3010),
    "o": (570, 840, 2410),
    "u": (300, 870, 2240),
}


def vowel(letter: str, pitch: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return a vowel: the harmonics of a gliding pitch, loudest near the formants."""
    length = int(rng.uniform(0.15, 0.3) * RATE)
    phase = 2 * np.pi * np.cumsum(pitch * np.linspace(1, rng.uniform(0.9, 1.1), length)) / RATE
    harmonics = np.arange(1, 4000 // pitch)
    gains = sum(1 / (1 + ((harmonics * pitch - f) / 80) ** 2) for f in FORMANTS[letter])
    sound = (gains / harmonics**0.5) @ np.sin(np.outer(harmonics, phase))
    return np.asarray(0.4 * sound / np.abs(sound).max() * np.hanning(length) ** 0.5)


def main() -> None:
    folder = Path(__file__).parent / "corpus"
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    lines = []
    for index in range(UTTERANCES):
        key, pitch = f"utt{index:02d}", rng.uniform(90, 240)
        text = "".join(rng.choice(list(FORMANTS), rng.integers(2, 9)))
        sound = np.concatenate([vowel(letter, pitch, rng) for letter in text])
        sound += 0.002 * rng.standard_normal(sound.size)
        with wave.open(str(folder / f"{key}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((sound * 32767).astype("<i2").tobytes())
        lines.append(json.dumps({"key": key, "wav": f"corpus/{key}.wav", "txt": text}) + "\n")
    (folder / "data.list").write_text("".join(lines))
    print(f"wrote {UTTERANCES} utterances to {folder}")


if __name__ == "__main__":
    main()
