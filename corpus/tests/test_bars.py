"""Each bar, just met and just missed."""

import unittest

from truth.scoring.bars import missed_bars
from truth.scoring.tally import Tallies, Tally


def whole(stacks: int, inexact: int = 0, errors: int = 0, marked: int = 0) -> Tally:
    return Tally(stacks, stacks - inexact, errors, right_frames=10 * stacks, right_but_marked=marked)


class Bars(unittest.TestCase):
    def assert_bar(self, met: Tallies, missed: Tallies, words: str, baseline: Tallies | None = None) -> None:
        self.assertEqual(missed_bars(met, baseline or {}), [])
        (message,) = missed_bars(missed, baseline or {})
        self.assertIn(words, message)

    def test_a_platform_is_not_saved_by_another(self) -> None:
        other = {("win64-a", "bare"): whole(90_000)}
        met, missed = ({("win32-a", "bare"): whole(10_000, inexact)} | other for inexact in (5, 6))
        self.assert_bar(met, missed, "win32/bare")

    def test_a_set_is_not_saved_by_another(self) -> None:
        other = {("win32-a", "bare"): whole(90_000)}
        met, missed = ({("win32-b", "bare"): whole(1000, inexact)} | other for inexact in (10, 11))
        self.assert_bar(met, missed, "win32-b/bare")

    def test_one_unmarked_error_in_a_whole_stack(self) -> None:
        met, missed = ({("win64-a", "tables"): whole(10_000, 1, errors)} for errors in (0, 1))
        self.assert_bar(met, missed, "unmarked error")

    def test_unmarked_errors_in_damaged_stacks(self) -> None:
        met, missed = ({("win32-a", "damaged-bare"): whole(2000, 900, errors)} for errors in (2, 3))
        self.assert_bar(met, missed, "3 of 2000")

    def test_one_lost_frame(self) -> None:
        met, missed = ({("win32-a", "damaged-bare"): Tally(2000, lost_inner=lost)} for lost in (0, 1))
        self.assert_bar(met, missed, "lose a proved frame")

    def test_more_marks_than_before(self) -> None:
        met, missed = ({("win32-a", "bare"): whole(1000, marked=marked)} for marked in (7, 8))
        self.assert_bar(met, missed, "up from", baseline=met)
