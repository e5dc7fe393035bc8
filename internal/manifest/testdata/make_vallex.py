"""Writes vallex.h5.gz beside this script. Needs h5py."""

import gzip
import io
from pathlib import Path

import h5py
import numpy as np

CODES = np.arange(24).reshape(8, 3)
GROUPS = {
    "plain": (CODES.astype("i2"), np.array([10, 67, 11], "i4")),
    "book/nested": (CODES[:, :2].astype("i8"), np.array([11], "u1")),
    "no_phones": (CODES.astype("u2"), np.array([])),
    "every_phone": (CODES, np.arange(68)),
    "bad_phone": (CODES, np.array([68])),
    "time_first": (CODES.T, np.array([10])),
    "floats": (CODES.astype("f4"), np.array([10])),
}

buffer = io.BytesIO()
with h5py.File(buffer, "w") as f:
    for key, (codes, phones) in GROUPS.items():
        f[f"{key}/audio"], f[f"{key}/text"] = codes, phones
    f.create_dataset("chunked/audio", data=CODES, chunks=(1, 3))
Path(__file__).with_name("vallex.h5.gz").write_bytes(gzip.compress(buffer.getvalue(), mtime=0))
