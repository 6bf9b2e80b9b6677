"""Reads an ELF file's identity, and erases its symbols and unwind tables."""

import struct
from typing import NamedTuple

from .identity import Identity

PT_LOAD, PT_NOTE, PT_GNU_EH_FRAME, PT_ARM_EXIDX = 1, 4, 0x6474E550, 0x70000001
PF_X, SHT_NOBITS, PAGE_MASK = 1, 8, ~0xFFF
SYMBOL_SECTIONS = (b".symtab", b".debug", b".gnu_debug")
# BOLT keeps the tables of the code that it replaced, under a prefix.
TABLE_SECTIONS = (b".eh_frame", b".sframe", b".gcc_except", b".ARM.ex", b".bolt.org.eh_", b".bolt.org.gcc_")


class Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    file_size: int
    memory_size: int


class Section(NamedTuple):
    name: int
    kind: int
    offset: int
    size: int


class Elf:
    def __init__(self, data: bytearray) -> None:
        self.data = data
        self.word = 4 * data[4]
        header = "<28xII6xHHHHH" if self.word == 4 else "<32xQQ6xHHHHH"
        phoff, shoff, phentsize, phnum, shentsize, shnum, self.shstrndx = struct.unpack_from(header, data)
        segment, section = ("<III4xII", "<II8xII") if self.word == 4 else ("<I4xQQ8xQQ", "<II16xQQ")
        # Both are keyed by the offset of their header.
        self.segments = {
            at: Segment(*struct.unpack_from(segment, data, at)) for at in (phoff + phentsize * i for i in range(phnum))
        }
        self.sections = {
            at: Section(*struct.unpack_from(section, data, at)) for at in (shoff + shentsize * i for i in range(shnum))
        }

    def identity(self) -> Identity:
        loads = [one for one in self.segments.values() if one.kind == PT_LOAD]
        notes = b"".join(
            self.data[one.offset : one.offset + one.file_size] for one in self.segments.values() if one.kind == PT_NOTE
        )
        at = notes.find(b"\3\0\0\0GNU\0")  # NT_GNU_BUILD_ID, which follows the size of the id
        build_id = notes[at + 8 : at + 8 + notes[at - 4]] if at >= 8 else b""
        size = max(one.address + one.memory_size for one in loads) - (loads[0].address & PAGE_MASK)
        return Identity(self.word, size, codeview=b"LEpB" + build_id)

    def code_offsets(self) -> list[range]:
        flags = 24 if self.word == 4 else 4
        return [
            range(one.offset & PAGE_MASK, one.offset + one.file_size)
            for at, one in self.segments.items()
            if one.kind == PT_LOAD and self.data[at + flags] & PF_X
        ]

    def erase(self, tables: bool) -> None:
        doomed = SYMBOL_SECTIONS + (TABLE_SECTIONS if tables else ())
        sections = list(self.sections.values())
        for at, one in self.sections.items():
            if self.data.startswith(doomed, sections[self.shstrndx].offset + one.name) and one.kind != SHT_NOBITS:
                self.data[one.offset : one.offset + one.size] = bytes(one.size)
                struct.pack_into("<II", self.data, at, 0, 0)
        for at, segment in self.segments.items():
            if tables and segment.kind in (PT_GNU_EH_FRAME, PT_ARM_EXIDX):
                struct.pack_into("<I", self.data, at, 0)
