"""What a recorder yields."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sample:
    """One thread at one instruction, with its true call stack."""

    word: int
    # ax cx dx bx sp bp si di r8..r15 ip flags; or r0..r15 cpsr; or x0..x30 sp pc pstate
    registers: tuple[int, ...]
    sp: int
    stack_base: int
    stack: bytes
    # The pc, then the return addresses from the innermost out.
    truth: tuple[int, ...]
    # Where each return address lies. For one that is in a register, the slot before it, or the word below `sp`.
    slots: tuple[int, ...]
    # In the form of /proc/PID/maps.
    maps: str


@dataclass(frozen=True)
class Limits:
    """When a recording ends. Steps make it repeatable, and seconds catch a program that hangs."""

    stacks: int
    steps: int
    seconds: int
