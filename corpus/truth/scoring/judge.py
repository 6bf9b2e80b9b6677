"""Judges one walked stack against the true one. docs/corpus.md gives the rules in words."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum


@dataclass(frozen=True)
class Walk:
    """What a walker reported, innermost frame first."""

    pcs: list[int]
    guesses: list[bool]
    # Why the walk ended, in barewalk's words. The peers do not say.
    end: str = ""


class Error(Enum):
    """A mistake that the walker gave no warning of."""

    FALSE_FRAME = "false frame"
    SKIPPED_FRAME = "skipped frame"
    FALSE_ROOT = "false root"


@dataclass(frozen=True)
class Verdict:
    is_exact: bool
    error: Error | None
    # Of callers only: the innermost frame is the pc, which every walker has right.
    right_frames: int
    right_but_marked: int
    # False callers that are not marked as guesses.
    unmarked_frames: int = 0


def common_depth(walk: Walk, truth: Sequence[int]) -> int:
    """How many frames are right before the first difference."""
    if walk.pcs == truth:
        return len(truth)
    pairs = enumerate(zip(walk.pcs, truth, strict=False))
    return next((depth for depth, (pc, true) in pairs if pc != true), min(len(walk.pcs), len(truth)))


def within_truth(walk: Walk, truth: Sequence[int]) -> Walk:
    """Cuts off the callers of the outermost true frame, for sets where those were not recorded."""
    if truth[-1] not in walk.pcs[1:]:
        return walk
    depth = common_depth(walk, truth)
    count = depth if depth == len(truth) else walk.pcs.index(truth[-1], 1) + 1
    return Walk(walk.pcs[:count], walk.guesses[:count], walk.end)


def unmarked_error(walk: Walk, truth: Sequence[int]) -> Error | None:
    """Returns an error only if no way of pairing the frames avoids one: recursion allows several."""
    # The depths in `truth` at which the next frame may lie without a frame being skipped unmarked.
    allowed = {0}
    for pc, is_guess in zip(walk.pcs, walk.guesses, strict=True):
        nearest = min(allowed)
        if is_guess:
            # It may be false, or true with frames skipped before it. If it is true, none may be skipped after it.
            places = [depth for depth in range(nearest, len(truth)) if truth[depth] == pc]
            allowed = set(range(nearest, (places[-1] + 1 if places else len(truth)) + 1))
            continue
        allowed = {depth + 1 for depth in allowed if depth < len(truth) and truth[depth] == pc}
        if not allowed:
            return Error.SKIPPED_FRAME if pc in truth[nearest:] else Error.FALSE_FRAME
    if walk.end == "root" and len(truth) not in allowed and not any(walk.guesses):
        return Error.FALSE_ROOT
    return None


def right_callers(walk: Walk, truth: Sequence[int]) -> list[int]:
    """The depths in the walk of the callers that are true, in the true order."""
    depth = common_depth(walk, truth)
    right = list(range(1, depth))
    if depth < len(walk.pcs):
        matcher = difflib.SequenceMatcher(None, walk.pcs[depth:], truth[depth:], autojunk=False)
        right += [depth + start + i for start, _, size in matcher.get_matching_blocks() for i in range(size)]
    return right


def judge(walk: Walk, truth: list[int], reaches_root: bool) -> Verdict:
    if not reaches_root:
        walk = within_truth(walk, truth)
    if walk.pcs == truth:
        return Verdict(True, None, len(truth) - 1, sum(walk.guesses[1:]))
    right = right_callers(walk, truth)
    marked = sum(walk.guesses[depth] for depth in right)
    unmarked = walk.guesses[1:].count(False) - (len(right) - marked)
    return Verdict(False, unmarked_error(walk, truth), len(right), marked, unmarked)


def loses_inner_frame(damaged: Walk, whole: Walk, truth: Sequence[int], frame: int) -> bool:
    """Whether damage to `frame` cost a proved frame inside it, or its own pc. None of those lie in the damage."""

    def proved(walk: Walk) -> set[int]:
        return {depth for depth in range(min(common_depth(walk, truth), frame + 1)) if not walk.guesses[depth]}

    return not proved(whole) <= proved(damaged)
