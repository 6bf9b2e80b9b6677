"""Walks and judges the dumps of one set."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from . import misses
from .judge import Walk, judge, loses_inner_frame
from .tally import Tally, is_damaged
from .walkers import WALKERS

VARIANTS = ("tables", "bare", "damaged-tables", "damaged-bare")
MISS_KINDS = ("inexact", "unmarked", "marked", "lost")


@dataclass
class Result:
    name: str
    variant: str
    tally: Tally = field(default_factory=Tally)
    misses: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scorer:
    walker: str
    program: str
    every: int
    max_misses: int
    # One of MISS_KINDS. The default is what a bar counts: inexact whole stacks, and unmarked or lost in damaged ones.
    only: str | None

    def truths(self, folder: Path) -> dict[str, list[int]]:
        listed = list(json.loads((folder / "truth.json").read_text()).items())
        return {name: [int(pc, 16) for pc in pcs] for name, pcs in listed[:: self.every]}

    def walk(self, folder: Path, names: Iterable[str]) -> dict[str, Walk]:
        dumps = [folder / name for name in sorted(names)]
        walks = WALKERS[self.walker](self.program, dumps)
        return {dump.name: walk for dump, walk in zip(dumps, walks, strict=True)}

    def score(self, folders: list[Path]) -> list[Result]:
        """Takes `tables` or `bare`, its damaged variant or both, which then share the undamaged walks."""
        truths = {folder: self.truths(folder) for folder in folders}
        whole = self.walk(folders[0].with_name(folders[0].name.removeprefix("damaged-")), set().union(*truths.values()))
        return [self.judge_variant(folder, truths[folder], whole) for folder in folders]

    def judge_variant(self, folder: Path, truths: dict[str, list[int]], whole: dict[str, Walk]) -> Result:
        result = Result(folder.parent.name, folder.name)
        facts = json.loads((folder / "facts.json").read_text())
        walks = self.walk(folder, truths) if is_damaged(folder.name) else whole
        for name, truth in truths.items():
            walk, damage = walks[name], facts.get("damage", {}).get(name)
            verdict = judge(walk, truth, facts["reaches_root"])
            is_lost = damage is not None and loses_inner_frame(walk, whole[name], truth, damage["frame"])
            result.tally.count(verdict, is_lost)

            is_miss = {
                "inexact": not verdict.is_exact,
                "unmarked": verdict.error is not None,
                "marked": verdict.right_but_marked > 0,
                "lost": is_lost,
            }
            kinds = [self.only] if self.only else ["unmarked", "lost"] if damage else ["inexact"]
            if len(result.misses) < self.max_misses and any(is_miss[kind] for kind in kinds):
                notes = [f"unmarked {verdict.error.value}"] if verdict.error else []
                notes += ["lost inner frame"] if is_lost else []
                notes += ["{kind} in frame {frame}, {size} at {address}".format(**damage)] if damage else []
                result.misses.append(
                    misses.describe(folder / name, walk, truth, notes, is_lost or self.only == "marked")
                )
        return result
