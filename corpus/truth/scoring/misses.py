"""Shows a walked stack beside the true one."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..minidump import module_ranges
from .judge import Walk, common_depth

FRAMES_BEFORE, FRAMES_AFTER = 3, 8


def place(pc: int, modules: Mapping[str, range]) -> str:
    return next((f"{name}+{pc - span.start:#x}" for name, span in modules.items() if pc in span), hex(pc))


def excerpt(frames: Sequence[str], depth: int) -> str:
    start, stop = max(depth - FRAMES_BEFORE, 0), depth + FRAMES_AFTER
    shown = [f"#{start}", *frames[start:depth], "|", *frames[depth:stop]]
    return " ".join(shown + ([f"and {len(frames) - stop} more"] if len(frames) > stop else []))


def describe(dump: Path, walk: Walk, truth: Sequence[int], notes: Sequence[str], from_first_guess: bool) -> str:
    modules = module_ranges(dump.read_bytes())
    depth, event = common_depth(walk, truth), "first difference"
    if True in walk.guesses[:depth] and (from_first_guess or depth == len(truth)):
        depth, event = walk.guesses.index(True), "first guess"
    walked = [place(pc, modules) + "?" * is_guess for pc, is_guess in zip(walk.pcs, walk.guesses, strict=True)]
    return (
        f"{dump}: {'; '.join([f'{event} at depth {depth}', *notes])}\n"
        f"  true    {excerpt([place(pc, modules) for pc in truth], depth)}\n"
        f"  walked  {excerpt(walked, depth)} ({walk.end or 'end'})"
    )
