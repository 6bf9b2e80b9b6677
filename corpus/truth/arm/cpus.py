"""What differs between the two emulated CPUs."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

EM_ARM, EM_AARCH64 = 40, 183


@dataclass(frozen=True)
class Cpu:
    qemu: str
    sysroot: str
    word: int
    # Where the guest's address 0 lies in QEMU's own memory.
    guest_base: int
    # One instruction's entry in the log of `-d cpu`.
    logged: re.Pattern[bytes]
    # The gdb stub's registers: the general ones up to the pc, then the flags.
    layout: str
    pc: int
    sp: int
    lr: int


CPUS = {
    EM_ARM: Cpu(
        qemu="qemu-arm",
        sysroot="/usr/arm-linux-gnueabihf",
        word=4,
        guest_base=1 << 32,
        logged=re.compile(rb"R13=(?P<sp>\w+) R14=(?P<lr>\w+) R15=(?P<pc>\w+)\nPSR=(?P<flags>\w+) "),
        layout="<17I",
        pc=15,
        sp=13,
        lr=14,
    ),
    EM_AARCH64: Cpu(
        qemu="qemu-aarch64",
        sysroot="/usr/aarch64-linux-gnu",
        word=8,
        guest_base=0,
        logged=re.compile(rb" PC=(?P<pc>\w+) [^S]*X30=(?P<lr>\w+)  SP=(?P<sp>\w+)\nPSTATE=(?P<flags>\w+) "),
        layout="<33QI",
        pc=32,
        sp=31,
        lr=30,
    ),
}


@functools.cache
def cpu_of(path: Path) -> Cpu | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        header = file.read(20)
    return CPUS.get(int.from_bytes(header[18:], "little")) if header.startswith(b"\x7fELF") else None
