"""Writes a sample as a standard minidump: one thread's registers and stack, and the module list."""

import functools
import struct
from collections.abc import Sequence
from pathlib import Path

from .modules import Module
from .sample import Sample

THREAD_LIST, MODULE_LIST, MEMORY_LIST, EXCEPTION, SYSTEM_INFO, MEMORY_INFO_LIST = 3, 4, 5, 6, 7, 16
HEADER_BYTES, STREAM_COUNT, THREAD_ID = 32, 6, 1000
X86, ARM, AMD64, ARM64 = 0, 5, 9, 12
PROTECTIONS, PAGE_NOACCESS = {"r--": 0x02, "rw-": 0x04, "r-x": 0x20, "rwx": 0x40}, 0x01
MEM_COMMIT, MEM_PRIVATE = 0x1000, 0x20000
EXCEPTION_SINGLE_STEP, SIGTRAP = 0x80000004, 5


def architecture(sample: Sample) -> int:
    return {17: ARM, 34: ARM64}.get(len(sample.registers), X86 if sample.word == 4 else AMD64)


def context(sample: Sample) -> bytes:
    cpu, values = architecture(sample), sample.registers
    if cpu == ARM:
        return struct.pack("<18I296x", 0x40000002, *values)
    if cpu == ARM64:
        return struct.pack("<II33Q640x", 0x400003, values[33], *values[:33])
    if cpu == X86:
        ax, cx, dx, bx, sp, bp, si, di, *_, ip, flags = (value & 0xFFFFFFFF for value in values)
        return struct.pack("<I152x12I512x", 0x10007, di, si, bx, dx, cx, ax, bp, ip, 0x23, flags, sp, 0x2B)
    return struct.pack("<48xI4xH10xI48x17Q976x", 0x100003, 0x33, values[17], *values[:17])


@functools.cache
def memory_info(maps: str) -> bytes:
    regions = []
    for span, rights, *_ in map(str.split, maps.splitlines()):
        start, end = (int(edge, 16) for edge in span.split("-"))
        protection = PROTECTIONS.get(rights[:3], PAGE_NOACCESS)
        fields = (start, start, protection, end - start, MEM_COMMIT, protection, MEM_PRIVATE)
        regions.append(struct.pack("<QQI4xQIII4x", *fields))
    return struct.pack("<IIQ", 16, 48, len(regions)) + b"".join(regions)


def minidump(sample: Sample, windows: bool, modules: Sequence[Module], binaries: Path) -> bytes:
    """The modules are named by their paths in `binaries`, where every walker can find them."""
    body = bytearray(HEADER_BYTES + 12 * STREAM_COUNT)

    def put(data: bytes) -> tuple[int, int]:
        body.extend(bytes(-len(body) % 4) + data)
        return len(data), len(body) - len(data)

    def put_text(text: str) -> int:
        encoded = text.encode("utf-16-le")
        return put(struct.pack("<I", len(encoded)) + encoded + b"\0\0")[1]

    def module_entry(module: Module) -> bytes:
        identity, name = module.identity, put_text(f"{binaries}/{module.path.name}")
        codeview = put(identity.codeview) if identity.codeview else (0, 0)
        return struct.pack("<QIIII52xII24x", module.base, identity.size, 0, identity.timestamp, name, *codeview)

    stack = struct.pack("<QII", sample.stack_base, *put(sample.stack))
    registers = struct.pack("<II", *put(context(sample)))
    major_version, platform, code = (10, 2, EXCEPTION_SINGLE_STEP) if windows else (6, 0x8201, SIGTRAP)
    system = (architecture(sample), 6, 0, 1, 1, major_version, 0, 0, platform, put_text(""))
    streams = {
        SYSTEM_INFO: struct.pack("<HHHBBIIIII28x", *system),
        THREAD_LIST: struct.pack("<II20x", 1, THREAD_ID) + stack + registers,
        MODULE_LIST: struct.pack("<I", len(modules)) + b"".join(map(module_entry, modules)),
        MEMORY_LIST: struct.pack("<I", 1) + stack,
        EXCEPTION: struct.pack("<I4xI12xQ128x", THREAD_ID, code, sample.truth[0]) + registers,
        MEMORY_INFO_LIST: memory_info(sample.maps),
    }
    for index, (kind, data) in enumerate(streams.items()):
        struct.pack_into("<III", body, HEADER_BYTES + 12 * index, kind, *put(data))
    struct.pack_into("<4sIII", body, 0, b"MDMP", 0xA793, STREAM_COUNT, HEADER_BYTES)
    return bytes(body)


def stream_offsets(dump: bytes) -> dict[int, int]:
    directory = dump[HEADER_BYTES : HEADER_BYTES + 12 * STREAM_COUNT]
    return {kind: at for kind, _, at in struct.iter_unpack("<III", directory)}


def module_ranges(dump: bytes) -> dict[str, range]:
    """Reads back the module list of a dump that `minidump` wrote, by file name."""
    start = stream_offsets(dump)[MODULE_LIST]
    found = {}
    for index in range(struct.unpack_from("<I", dump, start)[0]):
        base, size, name = struct.unpack_from("<QI8xI", dump, start + 4 + 108 * index)
        (length,) = struct.unpack_from("<I", dump, name)
        found[Path(dump[name + 4 : name + 4 + length].decode("utf-16-le")).name] = range(base, base + size)
    return found
