"""The guest's memory map, made from QEMU's own."""

import functools
from pathlib import Path

from ..elf import Elf
from .cpus import Cpu, cpu_of


@functools.cache
def code_offsets(path: Path) -> list[range]:
    return Elf(bytearray(path.read_bytes())).code_offsets()


def guest_maps(pid: int, cpu: Cpu, sp: int) -> tuple[str, int]:
    """Returns the lines of the guest's modules and stack, and the end of that stack."""
    lines, stack_end = [], sp
    with_code: set[Path] = set()
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, rights, offset, device, inode, *name = line.split(maxsplit=5)
        start, end = (int(edge, 16) - cpu.guest_base for edge in span.split("-"))
        if name and cpu_of(path := Path(name[0])) is cpu:
            # QEMU maps no guest code as executable, since it never runs it directly.
            is_code = rights == "r--p" and any(int(offset, 16) in code for code in code_offsets(path))
            if is_code and path not in with_code:
                with_code.add(path)
                rights = "r-xp"
        elif start <= sp < end:
            stack_end = end
        else:
            continue
        lines.append(" ".join([f"{start:x}-{end:x}", rights, offset, device, inode, *name]))
    return "\n".join(lines), stack_end
