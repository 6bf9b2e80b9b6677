"""Records a small program, and checks its truth, its damage and its score. BAREWALK names the walker."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).parent.parent
# The callers that each function of escapes.cpp can have, as far as `main`.
CALLERS = {
    "after_throws": ["throws", "main"],
    "after_jumps": ["jumps", "main"],
    "after_loop": ["loop", "main"],
    "jump_repeatedly": ["jumps", "main"],
    "throws": ["main"],
    "jumps": ["main"],
    "loop": ["main"],
}


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Recording(unittest.TestCase):
    """With GCC for 32-bit Linux. The subclasses repeat it for other platforms."""

    name, triple, suffix, flags = "linux32-escapes", "i686-linux-gnu", "", "-no-pie"
    program: Path
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.program, cls.folder = scratch / f"escapes{cls.suffix}", scratch / "corpus" / cls.name
        output(f"{cls.triple}-g++", "-O0", *cls.flags.split(), TOOLS / "tests/escapes.cpp", "-o", cls.program)
        output(TOOLS / "record", "--stacks", "100000", cls.folder, cls.program)

    def read(self, path: str) -> Any:
        return json.loads((self.folder / path).read_text())

    def test_the_truth_has_the_callers_of_the_source(self) -> None:
        symbols = (line.split() for line in output(f"{self.triple}-nm", "-n", self.program).splitlines())
        starts = [(int(fields[0], 16), fields[2]) for fields in symbols if len(fields) == 3 and fields[1] == "T"]

        def function(pc: int) -> str:
            return next((name for start, name in reversed(starts) if start <= pc <= starts[-1][0]), "")

        seen = set()
        for dump, listed in self.read("bare/truth.json").items():
            pc, *callers = (int(address, 16) for address in listed)
            if wanted := CALLERS.get(function(pc)):
                self.assertEqual([function(caller - 1) for caller in callers[: len(wanted)]], wanted, dump)
                seen.add(function(pc))
        self.assertEqual(seen, set(CALLERS))


class RecordingWindows(Recording):
    name, triple, suffix, flags = "win64-escapes", "x86_64-w64-mingw32", ".exe", "-static -Wl,--disable-dynamicbase"


class Scoring(unittest.TestCase):
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.folder = scratch / "linux64-jumps"
        output("cc", "-O2", TOOLS / "programs/jumps.c", "-o", scratch / "jumps")
        output(TOOLS / "record", "--stacks", "300", cls.folder, scratch / "jumps")

    def score(self, *options: str) -> tuple[int, dict[str, dict[str, int]]]:
        saved = self.folder.with_name("counts.json")
        done = subprocess.run([TOOLS / "score", "--save", saved, *options, self.folder], stdout=subprocess.DEVNULL)
        return done.returncode, {row["variant"]: row["counts"] for row in json.loads(saved.read_text())}

    def test_damage_lies_in_the_frame_that_it_names(self) -> None:
        slots = json.loads((self.folder / "bare/facts.json").read_text())["slots"]
        damages = json.loads((self.folder / "damaged-bare/facts.json").read_text())["damage"]
        self.assertEqual(len(damages), 100)
        self.assertEqual({damage["kind"] for damage in damages.values()}, {"text", "zeros", "byte"})
        for name, damage in damages.items():
            ends = [0, *(int(slot, 16) + 8 for slot in slots[name])]
            first = int(damage["address"], 16)
            self.assertLessEqual(ends[damage["frame"]], first, name)
            self.assertLessEqual(first + damage["size"], ends[damage["frame"] + 1], name)

    def test_barewalk_is_exact_until_the_stack_is_damaged(self) -> None:
        barewalk = ("--program", os.environ["BAREWALK"])
        status, counts = self.score(*barewalk, "--variant", "tables")
        self.assertEqual((status, counts["tables"]["stacks"], counts["tables"]["exact"]), (0, 300, 300))
        _, counts = self.score(*barewalk, "--variant", "damaged-tables")
        self.assertIn(counts["damaged-tables"]["exact"], range(30, 95))

    def test_the_frame_pointer_chain_misses_the_bars(self) -> None:
        status, counts = self.score("--walker", "ebp", "--variant", "bare")
        self.assertEqual(status, 1)
        self.assertGreater(counts["bare"]["unmarked_errors"], 0)

    def test_only_bare_modules_lack_tables(self) -> None:
        for variant, has_tables in [("tables", True), ("bare", False), ("damaged-bare", False)]:
            listing = output("readelf", "--wide", "--segments", "--sections", self.folder / variant / "bin/jumps")
            found = [name in listing for name in (".eh_frame", "GNU_EH_FRAME", ".symtab")]
            self.assertEqual(found, [has_tables, has_tables, False], variant)


class RecordingArm(unittest.TestCase):
    def test_barewalk_agrees_with_an_emulated_recording(self) -> None:
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        output("aarch64-linux-gnu-gcc", "-O2", TOOLS / "programs/jumps.c", "-o", scratch / "jumps")
        output(TOOLS / "record", "--stacks", "100", scratch / "arm64-jumps", scratch / "jumps")
        command: list[str | Path] = [TOOLS / "score", "--program", os.environ["BAREWALK"], "--variant", "tables"]
        subprocess.run([*command, "--save", scratch / "counts.json", scratch], stdout=subprocess.DEVNULL)
        counts = json.loads((scratch / "counts.json").read_text())[0]["counts"]
        # The tables of the loader and of `longjmp` mislead at a few instructions.
        self.assertGreaterEqual(counts["exact"], 85, counts)
