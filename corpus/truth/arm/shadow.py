"""A shadow stack that follows from the registers before each instruction."""

from collections.abc import Callable
from typing import NamedTuple


class Call(NamedTuple):
    return_address: int
    sp: int


class Shadow:
    """A call is a jump that leaves the next instruction's address in lr."""

    def __init__(self, instruction_length: Callable[[int, int], int]) -> None:
        self.instruction_length = instruction_length
        self.calls: list[Call] = []
        self.pc = self.lr = self.flags = 0
        # `longjmp` or a throw has raised sp, and has not yet jumped.
        self.is_leaving = False

    def step(self, pc: int, sp: int, lr: int, flags: int) -> None:
        calls = self.calls
        if self.pc and pc != self.pc:
            following = self.pc + self.instruction_length(self.pc, self.flags)
            # A call that never returns may be of the very next instruction.
            if lr & ~1 == following and (pc != following or lr != self.lr):
                calls.append(Call(following, sp))
            elif calls and calls[-1] == (pc, sp):
                calls.pop()
            elif calls and (self.is_leaving or sp > calls[-1].sp):
                self.is_leaving = pc == following
                while not self.is_leaving and calls and calls[-1].sp <= sp:
                    calls.pop()
        self.pc, self.lr, self.flags = pc, lr, flags
