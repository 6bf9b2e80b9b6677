"""Reads a PE file's identity and exports, and erases its symbols and unwind tables."""

import struct
from typing import NamedTuple

from .identity import Identity

EXPORT_DIRECTORY, EXCEPTION_DIRECTORY, DEBUG_DIRECTORY = 0, 3, 6
PE32_MAGIC, CODEVIEW, DEBUG_ENTRY_BYTES, SYMBOL_BYTES = 0x10B, 2, 28, 18


class Section(NamedTuple):
    name: bytes
    rva: int
    size: int
    offset: int


class Pe:
    def __init__(self, data: bytearray) -> None:
        self.data = data
        self.header = self.number(0x3C) + 4
        self.optional = self.header + 20
        self.word = 4 if self.number(self.optional, 2) == PE32_MAGIC else 8
        self.base = self.number(self.optional + 32 - self.word, self.word)
        self.entry = self.base + self.number(self.optional + 16)
        self.directories = self.optional + (96 if self.word == 4 else 112)
        self.symbols, self.symbol_count = self.number(self.header + 8), self.number(self.header + 12)
        count, optional_size = struct.unpack_from("<H12xH", data, self.header + 2)
        table = self.optional + optional_size
        self.sections = [Section(*struct.unpack_from("<8s4xIII", data, table + 40 * i)) for i in range(count)]

    def number(self, at: int, size: int = 4) -> int:
        return int.from_bytes(self.data[at : at + size], "little")

    def offset(self, rva: int) -> int:
        return next(one.offset + rva - one.rva for one in self.sections if one.rva <= rva < one.rva + one.size)

    def directory(self, index: int) -> tuple[int, int]:
        """Returns its offset in the file and its size."""
        rva, size = struct.unpack_from("<II", self.data, self.directories + 8 * index)
        return (self.offset(rva), size) if size else (0, 0)

    def long_name(self, section: Section) -> bytes:
        if not (section.name.startswith(b"/") and self.symbols):
            return section.name
        at = self.symbols + SYMBOL_BYTES * self.symbol_count + int(section.name[1:].rstrip(b"\0"))
        return bytes(self.data[at : at + 32])

    def identity(self) -> Identity:
        start, size = self.directory(DEBUG_DIRECTORY)
        entries = [struct.unpack_from("<12xII4xI", self.data, start + at) for at in range(0, size, DEBUG_ENTRY_BYTES)]
        codeview = next((bytes(self.data[at : at + length]) for kind, length, at in entries if kind == CODEVIEW), b"")
        return Identity(self.word, self.number(self.optional + 56), self.number(self.header + 4), codeview)

    def export(self, name: bytes) -> int:
        """Returns its address at the preferred base."""
        count, *tables = struct.unpack_from("<24x4I", self.data, self.directory(EXPORT_DIRECTORY)[0])
        functions, names, ordinals = map(self.offset, tables)
        for index in range(count):
            if self.data.startswith(name + b"\0", self.offset(self.number(names + 4 * index))):
                return self.base + self.number(functions + 4 * self.number(ordinals + 2 * index, 2))
        raise KeyError(name)

    def erase(self, tables: bool) -> None:
        doomed = (b".debug", b".eh_fram", b".xdata") if tables else (b".debug",)
        for section in self.sections:
            if self.long_name(section).startswith(doomed):
                self.zero(section.offset, section.size)
        if tables:
            self.zero(*self.directory(EXCEPTION_DIRECTORY))
            self.zero(self.directories + 8 * EXCEPTION_DIRECTORY, 8)
        if self.symbols:
            # Long section names follow the symbols, and must stay within reach.
            size = SYMBOL_BYTES * self.symbol_count
            self.zero(self.symbols, size)
            struct.pack_into("<II", self.data, self.header + 8, self.symbols + size, 0)

    def zero(self, at: int, size: int) -> None:
        self.data[at : at + size] = bytes(size)
