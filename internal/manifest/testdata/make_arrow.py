"""Writes types.arrow.gz beside this script: a column of each of Arrow's layouts. Needs pyarrow."""

import datetime
import gzip
import io
import wave
from pathlib import Path

import numpy as np
import pyarrow as pa


def silence(samples: int) -> bytes:
    """Return a WAV file."""
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(2 * samples))
    return content.getvalue()


day = datetime.date(2020, 1, 1)
table = pa.table(
    {
        # These are passed over, and come first so that a miscount of their buffers would show.
        "day": [day] * 3,
        "nothing": pa.nulls(3),
        "either": pa.UnionArray.from_dense(
            pa.array([0, 1, 0], pa.int8()),
            pa.array([0, 0, 1], pa.int32()),
            [pa.array([1, 2]), pa.array(["x"])],
        ),
        "runs": pa.RunEndEncodedArray.from_arrays([3], [7]),
        "seen": pa.array([[1], [], None], pa.list_view(pa.int32())),
        "id": pa.array(["a", "b", "c"], pa.large_string()),
        "audio": [{"bytes": silence(n), "path": None} for n in (1, 2, 3)],
        "text": pa.array(["short", "more than twelve bytes", None], pa.string_view()),
        "lang": pa.array(["de", None, "en"]).dictionary_encode(),
        "good": [True, False, None],
        "small": pa.array([-1, None, 127], pa.int8()),
        "large": pa.array([2**40, 0, 1], pa.uint64()),
        "half": pa.array(np.array([0.5, -2, np.nan], np.float16)),
        "meta": [{"mos": 3.1}, {"mos": None}, None],
        "emb": pa.array([[0.1, 2], [3, float("inf")], None], pa.list_(pa.float32(), 2)),
        "codes": pa.array([[[1, 2], [3, 4]], [], [[5, 6]]], pa.large_list(pa.list_(pa.int16()))),
        "raw": pa.array([np.frombuffer(silence(n), np.int8) for n in (4, 5, 6)]),
        "more": pa.array([[silence(7), silence(8)], [], [b"RIFF"]], pa.list_(pa.binary_view())),
        "chat": [[{"role": "user", "content": 'say "ü"', "name": None}]] * 3,
    }
)
with (
    gzip.GzipFile(Path(__file__).with_name("types.arrow.gz"), "wb", mtime=0) as file,
    pa.ipc.new_stream(file, table.schema) as writer,
):
    writer.write_table(table, max_chunksize=2)
