"""Damages one frame of a sample's stack, as a buffer overflow or a stray write does."""

import random
import string
from dataclasses import dataclass, replace

from .sample import Sample

KINDS = ("text", "zeros", "byte")
TEXT = (string.ascii_letters + string.digits + " ./-_").encode()
# The callee-saved registers of the System V ABIs, by word size. They lie just below the return address.
SAVED_WORDS = {4: 4, 8: 6}


@dataclass(frozen=True)
class Damage:
    # An index into the sample's truth. The frame ends with the return address `truth[frame + 1]`.
    frame: int
    kind: str
    address: int
    data: bytes


def frame_bytes(sample: Sample, frame: int) -> range:
    """From above the callee's return address up to the end of the frame's own."""
    start = sample.slots[frame - 1] + sample.word if frame else sample.sp
    return range(start, sample.slots[frame] + sample.word)


def stored_frames(sample: Sample) -> list[int]:
    """Those whose return address is on the stack, and not just in a register."""
    return [frame for frame in range(len(sample.slots)) if frame_bytes(sample, frame)]


def choose(sample: Sample, dice: random.Random) -> Damage:
    """The damage changes at least one byte."""
    frame, kind = dice.choice(stored_frames(sample)), dice.choice(KINDS)
    span = frame_bytes(sample, frame)
    while True:
        if kind == "byte":
            first, data = dice.choice(span), dice.randbytes(1)
        else:
            last = dice.choice(span[-(SAVED_WORDS[sample.word] + 1) * sample.word :])
            first = dice.randint(span.start, last)
            size = last + 1 - first
            data = bytes(dice.choices(TEXT, k=size)) if kind == "text" else bytes(size)
        if not sample.stack.startswith(data, first - sample.stack_base):
            return Damage(frame, kind, first, data)


def apply(sample: Sample, damage: Damage) -> Sample:
    at = damage.address - sample.stack_base
    return replace(sample, stack=sample.stack[:at] + damage.data + sample.stack[at + len(damage.data) :])
