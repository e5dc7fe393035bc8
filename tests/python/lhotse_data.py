"""Prepares data with Lhotse itself, as icefall's `prepare.sh` does."""

import lhotse

from conftest import voice, write_wav


def cut_of(path, text=None):
    """Returns all of a file as a cut, with one supervision if it has a text."""
    cut = lhotse.Recording.from_file(path).to_cut()
    if text is not None:
        said = lhotse.SupervisionSegment(cut.id, cut.id, 0, cut.duration, cut.channel, text)
        cut.supervisions = [said]
    return cut


def with_features(cuts, archive, bins=80):
    """Returns the cuts with their fbank, stored in a chunked archive."""
    fbank = lhotse.Fbank(lhotse.FbankConfig(num_mel_bins=bins))
    with lhotse.LilcomChunkyWriter(archive) as storage:
        return lhotse.CutSet.from_cuts(c.compute_and_store_features(fbank, storage) for c in cuts)


def write_icefall_data(folder, train, dev, noise_seconds=(0.3, 0.5, 1.7)):
    """Writes cuts_train, at three speeds, cuts_dev and musan_cuts, from lists of cuts."""
    folder.mkdir(parents=True, exist_ok=True)
    noises = [
        cut_of(write_wav(folder / f"noise{i}.wav", voice(seconds, seed=1000 + i)))
        for i, seconds in enumerate(noise_seconds)
    ]
    perturbed = [cut.perturb_speed(factor) for factor in (0.9, 1.1) for cut in train]
    for name, cuts in {
        "cuts_train": train + perturbed,
        "cuts_dev": dev,
        "musan_cuts": noises,
    }.items():
        with_features(cuts, folder / f"{name}.lca").to_file(folder / f"{name}.jsonl.gz")
