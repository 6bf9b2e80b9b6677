"""Records a program in two runs. The first lists the instructions that it reaches, and the second
stops at some of them. The truth and the sample both come from the second run.
"""

import fcntl
import itertools
import os
import random
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL

from ..sample import Limits, Sample
from .cpus import Cpu
from .follower import Follower
from .stub import Stub


def qemu_command(cpu: Cpu) -> list[str]:
    usage = subprocess.run([cpu.qemu, "-h"], capture_output=True, text=True, check=False).stdout
    # QEMU 8.1 renamed the option.
    one_at_a_time = "-one-insn-per-tb" if "one-insn-per-tb" in usage else "-singlestep"
    base = ["-B", hex(cpu.guest_base)] if cpu.guest_base else []
    return [cpu.qemu, one_at_a_time, "-seed", "1", "-L", os.environ.get("QEMU_LD_PREFIX", cpu.sysroot), *base]


def choose_instructions(log: str, count: int) -> list[int]:
    """Takes the log of `-d in_asm,page`, and keeps its order."""
    start, end = (int(re.findall(edge + r"_code +(\w+)", log)[0], 16) for edge in ("start", "end"))
    reached = dict.fromkeys(int(pc, 16) for pc in re.findall(r"^0x(\w+):", log, re.MULTILINE))
    # The loader's start is alike in all programs.
    own = list(itertools.dropwhile(lambda pc: not start <= pc < end, reached))
    return [own[index] for index in sorted(random.Random(1).sample(range(len(own)), min(count, len(own))))]


def trace(cpu: Cpu, command: Sequence[str], limits: Limits) -> list[Sample]:
    qemu = qemu_command(cpu)
    with tempfile.TemporaryDirectory() as scratch:
        listing, pipe, socket = (Path(scratch, name) for name in ("listing", "pipe", "socket"))
        first = [*qemu, "-d", "in_asm,page", "-D", str(listing), *command]
        subprocess.run(first, timeout=limits.seconds, stdin=DEVNULL, stdout=DEVNULL, check=False)
        wanted = choose_instructions(listing.read_text(), limits.stacks)

        os.mkfifo(pipe)
        second = [*qemu, "-d", "cpu,nochain", "-D", str(pipe), "-g", str(socket), *command]
        with pipe.open("r+b", buffering=0) as log, subprocess.Popen(second, stdin=DEVNULL, stdout=DEVNULL) as process:
            try:
                fcntl.fcntl(log, fcntl.F_SETPIPE_SZ, 1 << 20)
                stub = Stub(socket, process)
                with Path(f"/proc/{process.pid}/mem").open("rb") as memory:
                    follower = Follower(cpu, process.pid, memory.fileno(), log.fileno(), stub)
                    return list(follower.samples(wanted, limits.seconds))
            finally:
                process.kill()
