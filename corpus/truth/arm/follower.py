"""Follows a running QEMU through its register log, and stops it at chosen instructions."""

import functools
import os
import select
import struct
import time
from collections.abc import Iterator

from ..sample import Sample
from .cpus import Cpu
from .maps import guest_maps
from .shadow import Shadow
from .stub import Stub

# Without the Thumb bit or a pointer's signature.
ADDRESS_MASK = (1 << 48) - 2
THUMB_FLAG = 0x20
# QEMU searches its breakpoints at every instruction.
MAX_BREAKPOINTS = 64
BYTES_BELOW_SP, BYTES_ABOVE_LAST_CALL = 128, 1024


class Follower:
    def __init__(self, cpu: Cpu, pid: int, memory: int, log: int, stub: Stub) -> None:
        """`memory` and `log` are the descriptors of QEMU's memory and of the pipe that it logs to."""
        self.cpu, self.pid, self.memory, self.log, self.stub = cpu, pid, memory, log, stub
        self.shadow = Shadow(functools.cache(self.instruction_length))
        self.unparsed = b""

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self.memory, size, self.cpu.guest_base + address)

    def instruction_length(self, pc: int, flags: int) -> int:
        is_thumb = self.cpu.word == 4 and flags & THUMB_FLAG
        return 2 if is_thumb and self.read(pc, 2)[1:] < b"\xe8" else 4

    def read_log(self) -> None:
        text, used = self.unparsed + os.read(self.log, 1 << 20), 0
        for entry in self.cpu.logged.finditer(text):
            pc, sp, lr, flags = entry.group("pc", "sp", "lr", "flags")
            self.shadow.step(int(pc, 16), int(sp, 16), int(lr, 16), int(flags, 16))
            used = entry.end()
        self.unparsed = text[used:]

    def run_to_breakpoint(self, deadline: float) -> bool:
        """Returns false at the program's end, or at a signal, whose handler would not be on the shadow stack."""
        self.stub.send("c")
        while time.monotonic() < deadline:
            # Waking for each line of the log would cost far more than this wait.
            has_stopped = select.select([self.stub.socket], [], [], 0.002)[0]
            if select.select([self.log], [], [], 0)[0]:
                self.read_log()
            elif has_stopped:
                return self.stub.reply().startswith(("S05", "T05"))
        return False

    def sample(self, registers: tuple[int, ...]) -> Sample | None:
        calls, sp = self.shadow.calls, registers[self.cpu.sp]
        if not calls or self.shadow.is_leaving:
            return None
        maps, stack_end = guest_maps(self.pid, self.cpu, sp)
        base = sp - BYTES_BELOW_SP
        stack = self.read(base, min(calls[0].sp + BYTES_ABOVE_LAST_CALL, stack_end) - base)
        word, callers = self.cpu.word, [call.return_address for call in reversed(calls)]
        values = struct.iter_unpack("<I" if word == 4 else "<Q", stack[BYTES_BELOW_SP:])
        words = [value & ADDRESS_MASK for (value,) in values]
        slots: list[int] = []
        start = sp
        for call in reversed(calls):
            own = (
                at for at in range(call.sp - word, start - 1, -word) if words[(at - sp) // word] == call.return_address
            )
            slot = next(own, None)
            # A return address that is neither in its frame nor in a register cannot be asked of a walker.
            if slot is None and call.return_address not in {value & ADDRESS_MASK for value in registers}:
                return None
            slots.append(slot or (slots[-1] if slots else sp - word))
            start = call.sp
        return Sample(word, registers, sp, base, stack, (registers[self.cpu.pc], *callers), tuple(slots), maps)

    def samples(self, wanted: list[int], seconds: int) -> Iterator[Sample]:
        """`wanted` is in the order in which the program reaches it."""
        deadline, armed = time.monotonic() + seconds, 0
        # Until it is asked this, 32-bit ARM sends an older layout of registers.
        self.stub.ask("qXfer:features:read:target.xml:0,1")
        while wanted or armed:
            while wanted and armed < MAX_BREAKPOINTS:
                armed += self.stub.ask(f"Z0,{wanted.pop(0):x},2") == "OK"
            if not self.run_to_breakpoint(deadline):
                return
            registers = struct.unpack_from(self.cpu.layout, bytes.fromhex(self.stub.ask("g")))
            pc = registers[self.cpu.pc]
            self.shadow.step(pc, registers[self.cpu.sp], registers[self.cpu.lr], registers[-1])
            armed -= self.stub.ask(f"z0,{pc:x},2") == "OK"
            if sample := self.sample(registers):
                yield sample
