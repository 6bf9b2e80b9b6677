"""Finds the modules in a memory map, and keeps copies of them with symbols or tables erased."""

import functools
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from .elf import Elf
from .identity import Identity
from .pe import Pe


@dataclass(frozen=True)
class Module:
    path: Path
    base: int
    identity: Identity

    def __contains__(self, address: int) -> bool:
        return self.base <= address < self.base + self.identity.size


def load(path: Path) -> Pe | Elf | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"\x7fELF":
        return Elf(bytearray(path.read_bytes()))
    return Pe(bytearray(path.read_bytes())) if magic.startswith(b"MZ") else None


@functools.cache
def identify(path: Path, windows: bool) -> Identity | None:
    image = load(path)
    return image.identity() if image and isinstance(image, Pe) == windows else None


@functools.cache
def modules_in(maps: str, windows: bool, word: int) -> tuple[Module, ...]:
    found: dict[Path, Module] = {}
    for line in maps.splitlines():
        span, rights, offset, _, _, *name = line.split(maxsplit=5)
        if name and int(offset, 16) == 0 and rights.endswith("p"):
            path = Path(name[0])
            identity = identify(path, windows)
            if identity and identity.word == word:
                found.setdefault(path, Module(path, int(span.split("-")[0], 16), identity))
    return tuple(found.values())


def erased_copy(path: Path, store: Path, tables: bool) -> Path:
    """Returns a copy in `store`, for sets to link to: most of them share their libraries."""
    status = path.stat()
    key = hashlib.sha256(f"{path} {status.st_size} {status.st_mtime_ns} {tables}".encode()).hexdigest()
    copy = store / f"{key[:16]}-{path.name}"
    if not copy.exists():
        image = load(path)
        assert image, f"{path} is no longer a module"
        image.erase(tables)
        store.mkdir(parents=True, exist_ok=True)
        partial = store / f"partial-{os.getpid()}"
        partial.write_bytes(image.data)
        partial.rename(copy)
    return copy
