"""The scorer's judgement. A letter is a frame, and `?` marks a guess."""

import unittest

from truth.scoring.judge import Error, Walk, judge, loses_inner_frame

FALSE, SKIPPED, ROOT = Error.FALSE_FRAME, Error.SKIPPED_FRAME, Error.FALSE_ROOT


def walk(frames: str, end: str = "root") -> Walk:
    return Walk([ord(frame[0]) for frame in frames.split()], [frame.endswith("?") for frame in frames.split()], end)


class Judging(unittest.TestCase):
    def test_whole_stacks(self) -> None:
        cases = [
            # true, walked, end: exact, error, right callers, of which marked
            ("a b c d", "a b c d", "root", True, None, 3, 0),
            ("a b c d", "a b? c? d", "root", True, None, 3, 2),
            ("a b c d", "a b", "no-caller", False, None, 1, 0),
            ("a b c d", "a b", "root", False, ROOT, 1, 0),
            ("a b c d", "a b? c", "root", False, None, 2, 1),
            ("a b c d", "a x b c d", "root", False, FALSE, 3, 0),
            ("a b c d", "a x? b c d", "root", False, None, 3, 0),
            ("a b c d", "a x? y b c d", "root", False, FALSE, 3, 0),
            ("a b c d", "a b b c d", "root", False, FALSE, 3, 0),
            ("a b c d", "a b c d x", "root", False, FALSE, 3, 0),
            ("a b c d", "a b c d x?", "root", False, None, 3, 0),
            ("a b c d", "a c d", "root", False, SKIPPED, 2, 0),
            ("a b c d", "a c? d", "root", False, None, 2, 1),
            ("a b c d", "a x? c d", "root", False, None, 2, 0),
            # A guess warns of a gap before it, not of one after it.
            ("a b c d", "a b? d", "root", False, SKIPPED, 2, 1),
            # A stale copy of an outer frame's return address.
            ("a b c d", "a d? b c d", "root", False, None, 3, 0),
            ("a r r r d", "a r r d", "root", False, SKIPPED, 3, 0),
            ("a r r r d", "a r? r d", "root", False, None, 3, 1),
            ("a r r r d", "a r r r r d", "root", False, FALSE, 4, 0),
        ]
        for true, walked, end, *wanted in cases:
            with self.subTest(true=true, walked=walked, end=end):
                verdict = judge(walk(walked, end), walk(true).pcs, reaches_root=True)
                found = [verdict.is_exact, verdict.error, verdict.right_frames, verdict.right_but_marked]
                self.assertEqual(found, wanted)

    def test_callers_that_were_not_recorded_are_not_judged(self) -> None:
        for walked, is_exact, error in [("a b c x y", True, None), ("a c x y", False, SKIPPED), ("a b", False, ROOT)]:
            with self.subTest(walked=walked):
                verdict = judge(walk(walked), walk("a b c").pcs, reaches_root=False)
                self.assertEqual((verdict.is_exact, verdict.error), (is_exact, error))

    def test_frames_inside_the_damaged_one(self) -> None:
        cases = [
            # before and after damage to the frame of c
            ("a b c d", "a b c", False),
            ("a b c d", "a b c x?", False),
            ("a b c d", "a b", True),
            ("a b c d", "a b c? d?", True),
            ("a b c d", "a x c d", True),
            ("a b c? d?", "a b", False),
            ("a x?", "a", False),
        ]
        for whole, damaged, is_lost in cases:
            with self.subTest(whole=whole, damaged=damaged):
                self.assertEqual(loses_inner_frame(walk(damaged), walk(whole), walk("a b c d").pcs, frame=2), is_lost)
