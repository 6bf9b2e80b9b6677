"""Writes a set: one program's samples, in a folder for each variant. docs/corpus.md has the layout."""

import json
import random
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from . import damage
from .minidump import minidump
from .modules import erased_copy, modules_in
from .sample import Sample

DAMAGE_ONE_IN = 3


def usable(samples: Iterable[Sample], windows: bool) -> list[Sample]:
    """Leaves out stacks through generated code or the vDSO, since a set holds the code of files only."""
    kept = []
    for sample in samples:
        modules = modules_in(sample.maps, windows, sample.word)
        if all(any(pc in module for module in modules) for pc in set(sample.truth)):
            kept.append(sample)
    return kept


class SetWriter:
    def __init__(self, out: Path, staging: Path, windows: bool) -> None:
        self.out, self.staging, self.windows = out, staging, windows

    def write_variant(self, variant: str, samples: Mapping[str, Sample], facts: Mapping[str, object]) -> None:
        folder, binaries = self.staging / variant, self.out / variant / "bin"
        (folder / "bin").mkdir(parents=True)
        files: dict[str, Path] = {}
        for name, sample in samples.items():
            modules = modules_in(sample.maps, self.windows, sample.word)
            files.update((module.path.name, module.path) for module in modules)
            (folder / name).write_bytes(minidump(sample, self.windows, modules, binaries))
        for name, path in files.items():
            copy = erased_copy(path, self.out.parent / ".modules", tables=variant.endswith("bare"))
            (folder / "bin" / name).hardlink_to(copy)
        # A Windows thread is recorded from the program's entry, which has callers in the system.
        (folder / "facts.json").write_text(json.dumps({"reaches_root": not self.windows, **facts}))
        truths = {name: [hex(pc) for pc in sample.truth] for name, sample in samples.items()}
        (folder / "truth.json").write_text(json.dumps(truths))

    def write(self, samples: list[Sample]) -> None:
        whole = {f"{number:04}.dmp": sample for number, sample in enumerate(samples)}
        slots = {name: [hex(slot) for slot in sample.slots] for name, sample in whole.items()}
        dice = random.Random(self.out.name)
        chosen = [name for name, sample in whole.items() if damage.stored_frames(sample)][::DAMAGE_ONE_IN]
        damages = {name: damage.choose(whole[name], dice) for name in chosen}
        damaged = {name: damage.apply(whole[name], one) for name, one in damages.items()}
        described = {
            name: {"frame": one.frame, "kind": one.kind, "address": hex(one.address), "size": len(one.data)}
            for name, one in damages.items()
        }
        # 32-bit Windows has no unwind tables to speak of.
        for variant in ["bare"] if self.windows and samples[0].word == 4 else ["tables", "bare"]:
            self.write_variant(variant, whole, {"slots": slots})
            if damaged:
                self.write_variant(f"damaged-{variant}", damaged, {"damage": described})


def write_set(out: Path, samples: list[Sample], windows: bool) -> None:
    """The set appears whole, so that a corpus can be scored while it is being recorded."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".partial-") as scratch:
        staging = Path(scratch, out.name)
        SetWriter(out, staging, windows).write(samples)
        if out.exists():
            shutil.move(out, Path(scratch, "replaced"))
        staging.rename(out)
