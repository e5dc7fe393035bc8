"""Turns a batch's payload (docs/protocol.md) into a dict of NumPy arrays."""

import json
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechfeed._account import Account
from speechfeed._buffers import Bytes, Pool
from speechfeed._errors import ServerError

Batch = dict[str, Any]

# NumPy has no bfloat16, and no other tensor of a batch has this type.
BFLOAT16_BITS = np.dtype("<u2")
DTYPES = {"F32": "<f4", "F16": "<f2", "BF16": BFLOAT16_BITS.str, "I64": "<i8", "I32": "<i4"}

TOTALS = ("rows", "frames", "tokens")

_PREFIX = struct.Struct("<8sII")
_MAGIC = b"SFBATCH\x01"
_INT16_TO_UNIT = np.float32(1 / 32768)


class Decoder:
    """Decodes payloads. Tensors view the payload unless they have to be expanded."""

    def __init__(self, expanded: Pool) -> None:
        self._expanded = expanded

    def decode(self, payload: Bytes) -> tuple[Batch, Account, list[int]]:
        """Return the batch in `payload`, the account of it alone, and the `TOTALS` that it lost."""
        magic, header_size, data_offset = _PREFIX.unpack_from(payload.data)
        if magic != _MAGIC:
            raise ServerError(
                f"a batch starts with {magic!r}, not {_MAGIC!r}: "
                "install the Python package and the server from one version"
            )
        header = json.loads(payload[_PREFIX.size : _PREFIX.size + header_size].tobytes())
        batch: Batch = {}
        made: dict[tuple[Any, ...], Any] = {}
        for tensor in header["tensors"]:
            layout = (tensor["offset"], tensor["dtype"], *tensor["shape"])
            if layout not in made:
                start = data_offset + tensor["offset"]
                made[layout] = self._tensor(tensor, payload[start : start + tensor["size"]])
            batch[tensor["name"]] = made[layout]
        batch.update(header["strings"])
        batch.update(epoch=header["epoch"], step=header["step"], rank=header["rank"])
        batch.update({f"step_{name}": total for name, total in header.get("totals", {}).items()})
        valid = batch["valid"].tolist()
        filler = valid.count(0)
        account = Account(
            epoch=header["epoch"],
            first_step=header["step"],
            batches=1,
            utterances=len(valid) - filler,
            seconds=header["seconds"],
            filler=filler,
            failed={row["key"]: row["reason"] for row in header.get("bad_rows", ())},
            shorter=header.get("shorter", 0),
            trimmed=header.get("trimmed", 0),
            silent=header.get("silent", 0),
            notes=header.get("notes", []),
            bad_recordings={r["key"]: r["reason"] for r in header.get("bad_recordings", ())},
        )
        return batch, account, [header.get("lost", {}).get(name, 0) for name in TOTALS]

    def _tensor(self, tensor: dict[str, Any], data: Bytes) -> NDArray[Any]:
        array: NDArray[Any]
        if tensor.get("stored") == "I16":
            array = self._expanded.take(2 * data.size).view(np.float32)
            np.multiply(data.view("<i2"), _INT16_TO_UNIT, out=array)
        else:
            array = data.view(DTYPES[tensor["dtype"]])
        return array.reshape(tensor["shape"])
