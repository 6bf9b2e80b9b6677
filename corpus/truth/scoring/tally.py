"""The counts for one variant of a set, or for a sum of them."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass

from .judge import Verdict


@dataclass
class Tally:
    stacks: int = 0
    exact: int = 0
    unmarked_errors: int = 0
    right_frames: int = 0
    right_but_marked: int = 0
    lost_inner: int = 0
    unmarked_frames: int = 0

    def count(self, verdict: Verdict, lost_inner: bool) -> None:
        self.stacks += 1
        self.exact += verdict.is_exact
        self.unmarked_errors += verdict.error is not None
        self.right_frames += verdict.right_frames
        self.right_but_marked += verdict.right_but_marked
        self.lost_inner += lost_inner
        self.unmarked_frames += verdict.unmarked_frames

    @property
    def exact_share(self) -> float:
        return self.exact / self.stacks

    @property
    def marked_share(self) -> float:
        return self.right_but_marked / max(self.right_frames, 1)


# By set and variant, or by platform and variant.
Tallies = Mapping[tuple[str, str], Tally]


def is_damaged(variant: str) -> bool:
    return variant.startswith("damaged-")


def total(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*map(astuple, tallies), strict=True)))


def by_platform(sets: Tallies) -> Tallies:
    """A set's name begins with its platform. The platform `all` sums the others."""
    groups: dict[tuple[str, str], list[Tally]] = {}
    for (name, variant), tally in sets.items():
        for platform in (name.split("-")[0], "all"):
            groups.setdefault((platform, variant), []).append(tally)
    order = sorted(groups, key=lambda key: (is_damaged(key[1]), key[1], key[0] == "all", key[0]))
    return {key: total(groups[key]) for key in order}
