"""The disk cache of compiled kernels.

Numba's own cache goes stale when a callee in another file changes, and its shared index is written without
a lock. Here each kernel is one file, named by a hash of all that it depends on, and replaced atomically.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from tdkit.core.files import replacing

PACKAGE = Path(__file__).parents[2]
IN_PACKAGE = PACKAGE / "__pycache__" / "kernels"
UNREACHED = ("cli", "datasets", "export", "reports", "tables")
"""Folders that no kernel uses, so that editing them recompiles nothing."""


def _sources() -> str:
    digest = hashlib.sha256()
    left_out = tuple(str(PACKAGE / folder) + os.sep for folder in UNREACHED)
    for path in sorted(PACKAGE.rglob("*.py")):
        if not str(path).startswith(left_out):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


SOURCES = _sources()


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, key: str) -> Path:
        return self.folder / f"{SOURCES}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"

    def read(self, key: str) -> bytes | None:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None

    def write(self, key: str, code: bytes) -> None:
        if _sources() != SOURCES:  # edited while running: we cannot tell which version was compiled
            return
        with suppress(OSError):  # a full disk costs only the next start's time
            with replacing(self._path(key)) as scratch:
                scratch.write_bytes(hashlib.sha256(code).digest() + code)
            if self.folder == IN_PACKAGE:  # other folders may serve other installs too
                for path in self.folder.glob("*.kernel"):
                    if not path.name.startswith(SOURCES):
                        path.unlink()


@cache
def default() -> Cache | None:
    """The first folder that we can write to. The files are code, so a shared temporary folder will not do."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for folder in [*([Path(chosen, "tdkit")] if chosen else []), IN_PACKAGE, Path(home, "tdkit")]:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return Cache(folder)
    return None
