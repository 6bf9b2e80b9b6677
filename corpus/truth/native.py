"""Records an x86 or x86-64 program with the stepper. A Windows program runs under Wine."""

import os
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .pe import Pe
from .sample import Limits, Sample

STEPPER_SOURCES = Path(__file__).parent.parent / "stepper"
WINE_SYSTEM_FOLDERS = {
    4: "/usr/lib/i386-linux-gnu/wine/i386-windows",
    8: "/usr/lib/x86_64-linux-gnu/wine/x86_64-windows",
}
# The `wine` launcher would start a 64-bit program in another process.
WINE_LOADERS = {4: "/usr/lib/wine/wine", 8: "/usr/lib/wine/wine64"}
# See stepper/samples.h.
TAG_MAPS, TAG_SAMPLE, TAG_RETRACT = 1, 2, 3
SAMPLE_HEAD, SP, PC = struct.Struct("<22Q"), 4, 16


def parse_sample(body: bytes, maps: str) -> tuple[int, Sample]:
    rank, word, stack_base, depth, *registers = SAMPLE_HEAD.unpack_from(body)
    calls = struct.unpack_from(f"<{2 * depth}Q", body, SAMPLE_HEAD.size)
    stack = body[SAMPLE_HEAD.size + 16 * depth :]
    truth = (registers[PC], *calls[::2])
    return rank, Sample(word, tuple(registers), registers[SP], stack_base, stack, truth, calls[1::2], maps)


def parse(path: Path) -> list[Sample]:
    """Returns the samples by rank, so that any number of the first are an even sample of the run."""
    ranked: dict[int, tuple[int, Sample]] = {}
    count, maps = 0, ""
    with path.open("rb") as file:
        while head := file.read(16):
            tag, size = struct.unpack("<QQ", head)
            body = file.read(size)
            if tag == TAG_MAPS:
                maps = body.decode()
            elif tag == TAG_SAMPLE:
                ranked[count] = parse_sample(body, maps)
                count += 1
            elif tag == TAG_RETRACT:
                for number in range(int.from_bytes(body, "little"), count):
                    ranked.pop(number, None)
    return [sample for _, sample in sorted(ranked.values(), key=lambda pair: pair[0])]


def under_wine(command: Sequence[str]) -> list[str]:
    """Returns the stepper's arguments from PE_ENTRY on."""
    program = Pe(bytearray(Path(command[0]).read_bytes()))
    ntdll = Pe(bytearray(Path(WINE_SYSTEM_FOLDERS[program.word], "ntdll.dll").read_bytes()))
    return [str(program.entry), str(ntdll.export(b"NtContinue")), WINE_LOADERS[program.word], *command]


def trace(command: Sequence[str], limits: Limits, thread: int) -> list[Sample]:
    target = under_wine(command) if command[0].endswith(".exe") else ["0", "0", *command]
    with tempfile.TemporaryDirectory() as scratch:
        stepper, samples = Path(scratch, "stepper"), Path(scratch, "samples")
        sources = sorted(STEPPER_SOURCES.glob("*.c"))
        subprocess.run(["cc", "-O1", "-Wall", "-Wextra", "-o", stepper, *sources], check=True)
        numbers = map(str, (limits.stacks, limits.steps, limits.seconds, thread))
        subprocess.run(
            [stepper, samples, *numbers, *target],
            check=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"WINEDEBUG": "-all"},
        )
        return parse(samples)
