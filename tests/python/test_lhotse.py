"""Cuts of every kind give what Lhotse loads, whole and in windows, and CutMix draws as Lhotse's."""

import copy
import json
import random
import re

import lhotse
import numpy as np
import pytest
from lhotse.cut import PaddingCut
from lhotse.dataset import CutMix
from lhotse.shar import SharWriter

from conftest import dump, run_cli, voice, write_job, write_wav
from lhotse_data import cut_of, with_features

RATE = 16000
BINS = 8


def rows_of(folder, cuts, field, **job):
    """Returns each row's unpadded value, by key."""
    lhotse.CutSet.from_cuts(cuts).to_file(folder / "cuts.jsonl")
    lengths = field.removesuffix("s") + "_lengths"
    job = {"data": "cuts.jsonl", "mode": "test", "batch": {"size": 1000}} | job
    out = folder / f"out{len(list(folder.glob('out*')))}"
    return {
        key: row[..., :length] if field == "audio" else row[:length]
        for batch in dump(write_job(folder, fields=[field, lengths], **job), out)
        for key, row, length in zip(batch["keys"], batch[field], batch[lengths], strict=True)
    }


def assert_windows_are_parts_of(wholes, windows, steps, tolerance):
    assert len(windows) > 2 * len(wholes)
    for key, whole in wholes.items():
        parts = [part for name, part in windows.items() if re.fullmatch(rf"{key}\D.*", name)]
        assert sum(map(len, parts)) == len(whole), key
        for part in parts:
            starts = range(0, len(whole) - len(part) + 1, steps)
            assert min(np.abs(whole[s : s + len(part)] - part).max() for s in starts) <= tolerance


def truncated(cut, draw):
    offset = round(draw.uniform(0, cut.duration / 3), 3)
    return cut.truncate(offset=offset, duration=round(draw.uniform(0.4, 0.6) * cut.duration, 4))


def combined(draw, one, depth=2):
    """Returns a cut of `one`, or several that are mixed, padded or appended."""
    if depth == 0:
        return one()
    cut, other = combined(draw, one, draw.randrange(depth)), one()
    offset, snr = round(draw.uniform(0, cut.duration), 3), draw.choice([None, draw.uniform(-5, 20)])
    return draw.choice(
        [
            lambda: cut,
            lambda: cut.mix(other, offset_other_by=offset, snr=snr),
            lambda: cut.mix(other, snr=snr),
            lambda: cut.append(other),
            lambda: cut.pad(cut.duration + 0.123, direction=draw.choice(["left", "right", "both"])),
        ]
    )()


def muted(cut):
    """Returns a mixture in which the reference is not heard."""
    mixed = cut.mix(cut.truncate(duration=0.3), snr=6).mix(cut.truncate(offset=0.2), snr=3)
    mixed.tracks[0].mute = True
    return mixed


def test_audio_is_what_lhotse_loads(tmp_path):
    draw, rng = random.Random(1), np.random.default_rng(1)
    files = [
        cut_of(write_wav(tmp_path / f"{rate}.wav", voice(0.7 + rate / 1e5, rate, rate), rate))
        for rate in (RATE, 8000, 22050)
    ]
    taps = rng.standard_normal((1500, 2)) * np.exp(-np.arange(1500) / 300)[:, None] * 6000
    room = lhotse.Recording.from_file(write_wav(tmp_path / "room.wav", taps))
    changes = [
        lambda cut: cut.perturb_speed(draw.choice([0.9, 1.1, 0.95, 1.25])),
        lambda cut: cut.perturb_volume(draw.uniform(0.1, 5)),
        lambda cut: truncated(cut, draw),
        lambda cut: cut.reverb_rir(
            room, early_only=draw.random() < 0.5, rir_channels=[draw.randrange(2)]
        ),
    ]

    def one():
        cut = draw.choice(files)
        cut = cut if cut.sampling_rate == RATE else cut.resample(RATE)
        for change in draw.sample(changes, draw.randrange(4)):
            cut = change(cut)
        return cut

    mixed = files[0].mix(truncated(files[0], draw), snr=5)
    cuts = [combined(draw, one) for _ in range(50)] + [
        PaddingCut("", 0.3, RATE, 0, num_samples=4800),
        muted(files[0]),
        mixed.reverb_rir(room, rir_channels=[1], mix_first=True),
        mixed.reverb_rir(room.to_cut().truncate(offset=0.01), rir_channels=[0], mix_first=False),
    ]
    cuts = [cut.with_id(f"c{i}") for i, cut in enumerate(cuts)]
    wholes = rows_of(tmp_path, cuts, "audio")
    for cut in cuts:
        np.testing.assert_allclose(wholes[cut.id], cut.load_audio()[0], atol=2e-5, err_msg=cut.id)
    windows = rows_of(tmp_path, cuts, "audio", stages=[{"windows": {"samples": 2777}}])
    assert_windows_are_parts_of(wholes, windows, 2777, 1e-6)


@pytest.mark.parametrize("channel", ["all", "mix", 1, [0, 2]])
def test_microphones_in_several_files(tmp_path, channel):
    sources = []
    for ids in ([0], [3, 1], [2]):
        samples = np.stack([voice(0.5, seed=i) for i in ids], axis=1)
        path = write_wav(tmp_path / f"{ids[0]}.wav", samples)
        sources.append(lhotse.AudioSource("file", ids, str(path)))
    meeting = lhotse.Recording("m", sources, RATE, 8000, 0.5).to_cut()
    some = lhotse.MultiCut("some", 0.1, 0.3, [0, 1, 2], recording=meeting.recording)
    noise = cut_of(tmp_path / "0.wav").truncate(duration=0.2)
    cuts = [some, some.perturb_speed(1.1), some.mix(noise, snr=3).with_id("mixed")]
    rows = rows_of(tmp_path, cuts, "audio", channel=channel)
    for cut in cuts:
        want = cut.load_audio()
        if channel != "all":
            want = want[np.ravel(range(3) if channel == "mix" else channel)].mean(axis=0)
        np.testing.assert_allclose(rows[cut.id], want, atol=5e-6, err_msg=cut.id)


def test_a_list_of_files_gives_each_as_a_channel(tmp_path):
    channels = np.stack([voice(0.1, seed=i) for i in range(3)])
    write_wav(tmp_path / "a.wav", channels[0])
    write_wav(tmp_path / "b.wav", channels[1:].T)
    (tmp_path / "data.jsonl").write_text(json.dumps({"audio_filepath": ["a.wav", "b.wav"]}))
    job = write_job(tmp_path, data="data.jsonl", channel="all", batch={"size": 1})
    np.testing.assert_array_equal(dump(job, tmp_path / "out")[0]["audio"][0], channels / 32768)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Cuts with features in each storage. The first has more chunks than are decoded at once."""
    folder = tmp_path_factory.mktemp("stored")
    cuts = [
        cut_of(write_wav(folder / f"{i}.wav", np.resize(voice(0.93, seed=i), samples)), "a")
        for i, samples in enumerate([43 * RATE, 17001, 9050, 12345])
    ]
    fbank = lhotse.Fbank(lhotse.FbankConfig(num_mel_bins=BINS))
    return [
        *with_features(cuts[:2], folder / "feats.lca", BINS),
        cuts[2].compute_and_store_features(fbank, lhotse.LilcomFilesWriter(folder / "llc")),
        cuts[3].compute_and_store_features(fbank, lhotse.NumpyFilesWriter(folder / "npy")),
    ]


USE_FEATURES = {"path": "cuts.jsonl", "format": "lhotse", "use": "features"}


def test_features_are_what_lhotse_loads(tmp_path, stored):
    draw = random.Random(2)

    def one():
        cut = draw.choice(stored)
        if cut.duration > 10:
            return cut.truncate(offset=draw.choice([4.9, 9.993, 39.7]), duration=0.777)
        return truncated(cut, draw) if draw.random() < 0.5 else cut

    cuts = [stored[0].truncate(offset=0.5), muted(stored[1])]
    cuts += [combined(draw, one) for _ in range(60)]
    cuts = [cut.with_id(f"c{i}") for i, cut in enumerate(cuts)]
    wholes = rows_of(tmp_path, cuts, "features", data=USE_FEATURES)
    for cut in cuts:
        np.testing.assert_allclose(wholes[cut.id], cut.load_features(), atol=2e-5, err_msg=cut.id)
    stages = [{"windows": {"seconds": 0.37}}]
    windows = rows_of(tmp_path, cuts, "features", data=USE_FEATURES, stages=stages)
    assert_windows_are_parts_of(wholes, windows, 37, 0)


def test_a_shar_gives_features_that_are_counted_in_seconds(tmp_path, stored):
    (tmp_path / "shar").mkdir()
    with SharWriter(tmp_path / "shar", {"features": "lilcom"}, warn_unused_fields=False) as shar:
        for cut in stored:
            shar.write(cut.drop_recording())
    job = write_job(
        tmp_path, data="shar", mode="test", filter={"max_seconds": 2}, batch={"max_seconds": 1.6}
    )
    batches = dump(job, tmp_path / "out")
    assert sorted(sorted(batch["keys"]) for batch in batches) == [["1"], ["2", "3"]]
    alone = next(batch for batch in batches if batch["keys"] == ["1"])
    np.testing.assert_allclose(alone["features"][0], stored[1].load_features(), atol=1 / 32)


@pytest.mark.parametrize(
    ("change", "use", "named"),
    [
        (lambda cut: cut.perturb_tempo(1.1), "audio", 'transform "Tempo"'),
        (lambda cut: cut.reverb_rir(), "audio", "rir_generator"),
        (lambda cut: cut.reverb_rir(stereo(cut), rir_channels=[0, 1]), "audio", "rir_channels"),
        (lambda cut: described(cut, storage_type="numpy_hdf5"), "features", '"numpy_hdf5"'),
        (lambda cut: cut.mix(described(cut, type="kaldi-mfcc")), "features", '"kaldi-mfcc"'),
        (lambda cut: cut.drop_features(), "features", "no stored features"),
    ],
)
def test_what_we_lack_is_refused_by_name(tmp_path, stored, change, use, named):
    lhotse.CutSet.from_cuts([stored[2], change(copy.copy(stored[1]))]).to_file(
        tmp_path / "cuts.jsonl"
    )
    job = write_job(tmp_path, data=USE_FEATURES | {"use": use}, batch={"size": 1})
    refusal = run_cli("plan", job).stderr
    assert "cuts.jsonl:2" in refusal
    assert named in refusal


def described(cut, **changes):
    return lhotse.utils.fastcopy(cut, features=lhotse.utils.fastcopy(cut.features, **changes))


def stereo(cut):
    source = lhotse.AudioSource("file", [0, 1], "absent.wav")
    return lhotse.Recording("room", [source], cut.sampling_rate, 160, 0.01)


CUT_MIX = {"data": "noises.jsonl", "fill": "next", "offset": "start"}


@pytest.mark.parametrize("field", ["audio", "features"])
@pytest.mark.parametrize("seconds", [0.25, 0.34, 2])
def test_cut_mix_of_one_noise_is_lhotses(tmp_path, stored, field, seconds):
    """With one noise and one SNR nothing is left to chance. At 0.34 s the row's end stays bare."""
    cut, noises = stored[1], lhotse.CutSet.from_cuts([stored[0].truncate(duration=seconds)])
    noises.to_file(tmp_path / "noises.jsonl")
    want = next(iter(CutMix(noises, snr=7, p=1.0)(lhotse.CutSet.from_cuts([cut]))))
    stage = CUT_MIX | {"value": field, "snr": 7, "prevent_clipping": False}
    data = USE_FEATURES | {"use": field}
    got = rows_of(tmp_path, [cut], field, data=data, mode="train", stages=[{"noise": stage}])
    want = want.load_audio()[0] if field == "audio" else want.load_features()
    np.testing.assert_allclose(got[cut.id], want, atol=1e-5)


def distance(ours, theirs):
    """Returns the largest gap between the two samples' distribution functions."""
    points = np.concatenate([ours, theirs])
    below = [np.searchsorted(np.sort(s), points, side="right") / len(s) for s in (ours, theirs)]
    return np.abs(below[0] - below[1]).max()


def test_cut_mix_draws_as_lhotses(tmp_path):
    """Each noise is a square wave of its own period, so a row's samples tell what it drew."""
    rate, rows, lengths = 1000, 1500, {2: 120, 4: 320, 8: 560, 16: 2000}
    speech = cut_of(write_wav(tmp_path / "speech.wav", np.full(1000, 8192), rate))
    waves = {p: np.where(np.arange(n) % p < p // 2, 99, -99) for p, n in lengths.items()}
    noises = [cut_of(write_wav(tmp_path / f"{p}.wav", wave, rate)) for p, wave in waves.items()]
    lhotse.CutSet.from_cuts(noises).to_file(tmp_path / "noises.jsonl")
    cuts = [speech.with_id(f"c{i}") for i in range(rows)]

    def drawn_here(row):
        added, periods, at = row - 0.25, [], 0
        while at < len(added) and added[at] != 0:
            periods.append(2 * np.argmax(added[at:] < 0))
            at += lengths[periods[-1]]
        return periods, periods and 20 * np.log10(0.25 / added[0])

    def drawn_there(cut):
        tracks = [t for t in getattr(cut, "tracks", []) if t.snr is not None]
        return [int(t.cut.recording_id) for t in tracks], tracks and tracks[0].snr

    stages = [{"noise": CUT_MIX | {"probability": 0.5}}]
    ours = map(drawn_here, rows_of(tmp_path, cuts, "audio", mode="train", stages=stages).values())
    # Lhotse takes noises in turn, which among as many as MUSAN has is like drawing each anew.
    many = lhotse.CutSet.from_cuts(n.with_id(f"{n.id}-{i}") for n in noises for i in range(500))
    theirs = map(drawn_there, CutMix(many, p=0.5, seed=0)(lhotse.CutSet.from_cuts(cuts)))
    ours, theirs = list(ours), list(theirs)
    measures = {
        "noises in a row": lambda draws: [len(periods) for periods, _ in draws],
        "the first noise": lambda draws: [periods[0] for periods, _ in draws if periods],
        "the last noise": lambda draws: [periods[-1] for periods, _ in draws if periods],
        "SNR": lambda draws: [snr for periods, snr in draws if periods],
    }
    for name, measure in measures.items():
        # Equal distributions pass this bound 999 times in 1,000.
        bound = 1.95 * np.sqrt(2 / len(measure(ours)))
        assert distance(measure(ours), measure(theirs)) < bound, name
