"""The saved-file container: an uncompressed zip of one JSON manifest and .npy arrays.

Loading runs no code, and allocates no more than the file's size. docs/saving.md describes the format.
"""

import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tdkit.core import checks, migrations
from tdkit.core.arrays import Array
from tdkit.core.files import PathLike, expanded, replacing

MANIFEST = "tdkit.json"


class Saved(NamedTuple):
    """A file's contents. `content` is a tree of dicts and lists, whose leaves are JSON values or arrays."""

    kind: str
    content: dict[str, Any]
    version: int
    """Of the format that it was written in. `put_state` needs it, to migrate the fields of parts."""


def write(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    arrays: list[Array] = []

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(
                f"A {type(value).__name__} cannot be saved: files hold only JSON and plain arrays"
            )
        arrays.append(np.asarray(value, order="C"))
        return {"$array": len(arrays) - 1}

    body = json.dumps([kind, content], default=set_aside)
    kind, content = json.loads(body)
    manifest = {
        "version": migrations.VERSION,
        "sha256": _digest(kind, content, arrays),
        "kind": kind,
        "content": content,
    }
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(2, 0), allow_pickle=False)


def read(path: PathLike) -> Saved:
    """A file of this or any earlier version, with its content brought up to date."""
    with expanded(path).open("rb") as file:
        try:
            saved = _verified(file)
            for step in migrations.since(saved.version):
                if isinstance(step, migrations.Rewritten) and step.kind == saved.kind:
                    step.edit(saved.content)
        except Exception as error:  # zipfile, json and NumPy raise a dozen types between them
            raise ValueError(f"{path} is damaged or is not a tdkit file: {error}") from None
    if saved.version > migrations.VERSION:
        raise ValueError(
            f"{path} was saved by a newer tdkit, in format version {saved.version}. This one reads up to "
            f"version {migrations.VERSION}: upgrade tdkit to open it."
        )
    return saved


def _verified(file: BinaryIO) -> Saved:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > Path(file.name).stat().st_size:
            raise ValueError("it is compressed, or claims more data than it holds")
        manifest = json.loads(archive.read(MANIFEST))
        arrays = [_array(archive.read(f"{number}.npy")) for number in range(len(members) - 1)]
    kind, content = manifest["kind"], manifest["content"]
    if manifest["sha256"] != _digest(kind, content, arrays):
        raise ValueError("its checksum does not match")

    def put_back(node: dict[str, Any]) -> Any:
        return arrays[node["$array"]] if node.keys() == {"$array"} else node

    version = checks.integer("its version", manifest["version"], 1)
    return Saved(kind, json.loads(json.dumps(content), object_hook=put_back), version)


def _array(data: bytes) -> Array:
    """Unlike np.load, this does not allocate on the word of the header."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    return np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape).copy()


def _digest(kind: str, content: Any, arrays: list[Array]) -> str:
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    digest = hashlib.sha256(json.dumps([kind, content, layouts]).encode())
    for array in arrays:
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
