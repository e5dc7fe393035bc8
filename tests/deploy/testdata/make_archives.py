"""Packs the example's corpus into a folder: half as a .tar.gz, half as pyarrow's default Parquet.

python make_archives.py EXAMPLES FOLDER
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

examples, folder = map(Path, sys.argv[1:])
with tempfile.TemporaryDirectory() as scratch:
    subprocess.run([sys.executable, shutil.copy(examples / "make_corpus.py", scratch)], check=True)
    lines = Path(scratch, "corpus/data.list").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    with tarfile.open(folder / "shard.tar.gz", "w:gz") as shard:
        for row in rows[::2]:
            audio = Path(scratch, row["wav"])
            audio.with_suffix(".txt").write_text(row["txt"])
            for member in (audio.with_suffix(".txt"), audio):
                shard.add(member, member.name)
    table = [
        {
            "audio": {"bytes": Path(scratch, row["wav"]).read_bytes(), "path": row["wav"]},
            "text": row["txt"],
        }
        for row in rows[1::2]
    ]
    pq.write_table(pa.Table.from_pylist(table), folder / "table.parquet")
