"""Write this folder's fixtures with NumPy, kaldiio, h5py and Lhotse: python make.py.

Value k of an array, counted by rows, is `pattern` below, which the Go tests
compute too. kaldi.json holds what kaldiio reads back from the lossy matrices, and
lilcom.json the CRC of what lilcom reads back.

With a path as its argument, it writes only the benchmark's file of 550 MB there.
"""

import gzip
import io
import json
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import kaldiio
import lilcom
import numpy as np
from lhotse import Fbank, LilcomChunkyReader, LilcomChunkyWriter
from numpy.typing import NDArray

HERE = Path(__file__).parent
DTYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
GROUPS = 300  # Enough for a B-tree of two levels.


def pattern(dtype: str, *shape: int) -> NDArray[Any]:
    k = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    kind = np.dtype(dtype).kind
    values = k * 37 % 251 - (0 if kind == "u" else 125)
    return np.asarray(values / 4 if kind == "f" else values).astype(dtype)


def numbers() -> dict[str, NDArray[Any]]:
    arrays = {f"le_{t}": pattern("<" + t, 3, 5) for t in DTYPES}
    arrays |= {f"be_{t}": pattern(">" + t, 3, 5) for t in DTYPES}
    return arrays | {
        "vector": pattern("f4", 7),
        "empty": np.array([]),
        "no_columns": pattern("i2", 8, 0),
        "fortran": np.asfortranarray(pattern("i2", 3, 5)),
        "long": pattern("f4", 400, 30),
        "huge_u8": np.array([1, 2**63], "u8"),
        "cube": pattern("f4", 2, 2, 2),
        "scalar": np.array(1.0),
        "bool": np.array([True]),
        "complex": np.array([1j]),
        "string": np.array([b"abc"]),
        "structured": np.zeros(2, [("a", "i4"), ("b", "f4")]),
    }


def save(name: str, data: bytes) -> None:
    (HERE / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))


def write_numpy() -> None:
    arrays: dict[str, Any] = numbers()
    arrays["pickled"] = np.array([[1], [1, 2]], object)
    arrays["folder/日本"] = pattern("f4", 3, 5)
    for name, savez in [("stored", np.savez), ("deflated", np.savez_compressed)]:
        out = io.BytesIO()
        savez(out, **arrays)
        save(f"{name}.npz", out.getvalue())
    for version in (1, 2, 3):
        out = io.BytesIO()
        np.lib.format.write_array(out, pattern("f4", 3, 5), (version, 0))
        save(f"v{version}.npy", out.getvalue())
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_BZIP2) as z:
        z.writestr("a.npy", out.getvalue())
    save("bzip2.npz", archive.getvalue())


def write_kaldi() -> None:
    features = np.random.default_rng(1).normal(3, 5, (200, 3)).astype("f4")
    entries: list[tuple[str, NDArray[Any], dict[str, Any]]] = [
        ("FM", pattern("f4", 3, 5), {}),
        ("DM", pattern("f8", 3, 5), {}),
        ("FV", pattern("f4", 7), {}),
        ("DV", pattern("f8", 7), {}),
        ("CM", features, {"compression_method": 2}),
        ("CM2", features[:40], {"compression_method": 3}),
        ("CM3", features[:40], {"compression_method": 5}),
        ("integers", pattern("i4", 7), {}),
        ("text", pattern("f4", 3, 5), {"text": True}),
        ("empty", pattern("f4", 0, 0), {}),
    ]
    ark, offsets, lossy = io.BytesIO(), {}, {}
    for key, array, options in entries:
        start = ark.tell()
        offsets[key] = start + len(key) + 1
        kaldiio.save_ark(ark, {key: array}, **options)
        if key.startswith("CM"):
            _, read = next(kaldiio.load_ark(io.BytesIO(ark.getvalue()[start:])))
            lossy[key] = read.ravel().tolist()
    save("kaldi.ark", ark.getvalue())
    save("kaldi.json", json.dumps({"offsets": offsets, "lossy": lossy}).encode())


def fill_numbers(f: h5py.File) -> None:
    for name, array in numbers().items():
        f[name] = array
    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    f.create_dataset("compact", data=pattern("i2", 3, 5), dcpl=compact)
    f["hard"] = f["le_i2"]
    f["a/b/c"] = pattern("i2", 3, 5)
    f["a/loop"] = f["a"]
    f.create_group("nothing")
    # Attributes push a group's symbol table into a continuation block.
    for i in range(20):
        for name in ("a", "a/b", "a/b/c"):
            f[name].attrs[f"note{i}"] = np.arange(10)


def fill_groups(f: h5py.File) -> None:
    for i in np.random.default_rng(1).permutation(GROUPS):
        f[f"u{i}/audio"] = np.array([i], "i2")


def fill_small(f: h5py.File) -> None:
    f["a/b"] = pattern("i2", 3, 5)
    f["a"].attrs["note"] = np.arange(10)


def fill_features(f: h5py.File) -> None:
    data = pattern("i2", 3, 5)
    f["plain"] = data
    f.create_dataset("chunked", data=data, chunks=(1, 5))
    f.create_dataset("gzip", data=data, compression="gzip")
    f.create_dataset("external", (3, 5), "i2", external=[("raw.bin", 0, 30)])
    f.create_dataset("unwritten", (3, 5), "i2")
    f.create_dataset("vast", (2**40, 2**10), "i2")
    f.create_virtual_dataset("virtual", h5py.VirtualLayout((3, 5), "i2"))
    f.create_group("ordered", track_order=True)["x"] = data
    f.create_group("unicode")["日本"] = data
    f.create_group("linked")["x"] = h5py.ExternalLink("other.h5", "/x")
    f["soft"] = h5py.SoftLink("/plain")
    f["null"] = h5py.Empty("f4")
    f["text"] = ["abc"]
    f["type"] = np.dtype("i2")
    f.create_dataset("committed", data=data, dtype=f["type"])
    narrow = h5py.h5t.STD_I16LE.copy()
    narrow.set_precision(10)
    h5py.h5d.create(f.id, b"narrow", narrow, h5py.h5s.create_simple((3,)))


def write_hdf5(name: str, fill: Callable[[h5py.File], None], **options: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        with h5py.File(path, "w", **options) as f:
            fill(f)
        save(name, path.read_bytes())


def write_lilcom() -> None:
    rng = np.random.default_rng(0)
    sound = rng.normal(size=16000) * np.sin(np.arange(16000) / 900) ** 4
    sound[4000:6000] = 0
    sparse = np.zeros((90, 7))
    sparse[rng.integers(90, size=9), rng.integers(7, size=9)] = rng.normal(size=9)
    arrays = {
        "fbank": Fbank().extract(sound.astype("f4") / 4, 16000),
        "long": rng.normal(size=(1037, 9)).cumsum(0).cumsum(1) / 20,
        "zeros": np.zeros((300, 40)),
        "sparse": sparse,
        "every_width": (rng.choice([-1, 1], 310) * 2 ** np.linspace(-6, 25.9, 310)).reshape(62, 5),
        "wide": rng.normal(size=(6, 4100)).round() / 32,
        "vector": rng.normal(size=520).cumsum(),
        "column": rng.normal(size=(9, 1)).cumsum(0),
        "row": rng.normal(size=(1, 9)).cumsum(1),
        "one": np.ones((1, 1)),
    }
    facts = {}
    with tempfile.TemporaryDirectory() as folder:
        with LilcomChunkyWriter(Path(folder, "lilcom.lca")) as writer:
            keys = {name: writer.write(name, array.astype("f4")) for name, array in arrays.items()}
        for name, key in keys.items():
            read = LilcomChunkyReader(writer.storage_path).read(key).astype("<f4")
            rows, crc = len(read), zlib.crc32(read.tobytes())
            facts[name] = {"key": key, "rows": rows, "columns": read.size // rows, "crc": crc}
        save("lilcom.lca", Path(writer.storage_path).read_bytes())
    save("lilcom.json", json.dumps(facts).encode())
    save("small.llc", lilcom.compress(sparse[:30].astype("f4"), tick_power=-12))
    save("cube.llc", lilcom.compress(np.ones((2, 3, 4), "f4")))


def write_large(path: str) -> None:
    with h5py.File(path, "w") as f:
        for i in np.random.default_rng(0).permutation(100_000):
            group = f.create_group(f"speaker{i % 977:04d}_utterance_{i:07d}")
            group["audio"] = pattern("i2", 8, 75 + i % 300)
            group["text"] = pattern("i8", i % 50)


def write_fixtures() -> None:
    write_numpy()
    write_kaldi()
    write_lilcom()
    write_hdf5("numbers.h5", fill_numbers)
    write_hdf5("groups.h5", fill_groups)
    write_hdf5("features.h5", fill_features)
    write_hdf5("small.h5", fill_small)
    write_hdf5("userblock.h5", fill_small, userblock_size=1024)
    write_hdf5("latest.h5", fill_small, libver="latest")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_large(sys.argv[1])
    else:
        write_fixtures()
