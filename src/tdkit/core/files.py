"""Atomic replacement of a file."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """The path, with ~ as the home folder. Unlike `Path.expanduser`, it accepts a name such as ~tmp.csv."""
    return Path(os.path.expanduser(path))


def replaceable(path: PathLike) -> Path:
    """The file that writing to `path` would make or replace."""
    target = expanded(path).resolve()  # write through a link, not over it
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {path}: it is a folder or a device, not a file")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path to write to. It becomes `path` if the block ends well, and is removed if not."""
    target = replaceable(path)
    scratch = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        scratch.touch()
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        scratch.unlink(missing_ok=True)
