"""Runs barewalk or one of its peers on dumps of one folder."""

import json
import struct
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from ..minidump import THREAD_LIST, stream_offsets
from .judge import Walk

X86_CONTEXT_BYTES = 716


class WalkerError(Exception):
    """The walker did not give a stack for each dump."""


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def expect_all(lines: Sequence[str], dumps: Sequence[Path], done: subprocess.CompletedProcess[str]) -> None:
    if len(lines) != len(dumps):
        counts = f"{len(lines)} stacks for {len(dumps)} dumps, exit status {done.returncode}"
        raise WalkerError(f"{dumps[0].parent}: {counts}\n{done.stderr[-2000:]}")


def barewalk(program: str, dumps: Sequence[Path]) -> list[Walk]:
    done = run(program, "dump", "--json", "--raw", "--binaries", dumps[0].parent / "bin", *dumps)
    lines = done.stdout.splitlines()
    expect_all(lines, dumps, done)
    walks = []
    for line in lines:
        thread = json.loads(line)["threads"][0]
        frames = thread["frames"]
        walks.append(Walk([int(one["pc"], 16) for one in frames], [one["guess"] for one in frames], thread["end"]))
    return walks


def follow_frame_pointers(dump: bytes) -> Walk:
    thread = stream_offsets(dump)[THREAD_LIST] + 4
    base, size, stack, context_size, context = struct.unpack_from("<QIIII", dump, thread + 24)
    word, code, fp_at, pc_at = (4, "I", 180, 184) if context_size == X86_CONTEXT_BYTES else (8, "Q", 160, 248)
    fp, pc = (struct.unpack_from(code, dump, context + at)[0] for at in (fp_at, pc_at))
    pcs = [pc]
    while base <= fp <= base + size - 2 * word and fp % word == 0:
        caller_fp, pc = struct.unpack_from(2 * code, dump, stack + fp - base)
        pcs.append(pc)
        fp = caller_fp if caller_fp > fp else 0
    return Walk(pcs, [False] * len(pcs))


def ebp(_program: str, dumps: Sequence[Path]) -> list[Walk]:
    """The classic x86 walk: follow the chain of saved frame pointers while it climbs."""
    return [follow_frame_pointers(dump.read_bytes()) for dump in dumps]


def minidump_stackwalk(program: str, dumps: Sequence[Path]) -> list[Walk]:
    walks = []
    for dump in dumps:
        # It reads tables from local files for 64-bit dumps only, and fails on others.
        text = run(program, "--json", "--use-local-debuginfo", dump).stdout or run(program, "--json", dump).stdout
        frames = json.loads(text)["threads"][0]["frames"]
        # It gives a caller's address less one.
        pcs = [int(one["offset"], 16) + (depth > 0) for depth, one in enumerate(frames)]
        walks.append(Walk(pcs, [one["trust"] == "scan" for one in frames]))
    return walks


def lldb(program: str, dumps: Sequence[Path]) -> list[Walk]:
    frames = "lldb.debugger.GetSelectedTarget().process.threads[0].frames[:300]"
    listing = f"script print('STACK', *(frame.pc for frame in {frames} if not frame.is_inlined))"
    commands = [
        "settings set symbols.enable-external-lookup false",
        f'settings set target.exec-search-paths "{dumps[0].parent}/bin"',
    ]
    for dump in dumps:
        commands += [f'target create --core "{dump}"', listing, "target delete"]
    with tempfile.NamedTemporaryFile("w") as script:
        print(*commands, sep="\n", file=script, flush=True)
        done = run(program, "--batch", "--source", script.name)
    lines = [line for line in done.stdout.splitlines() if line.startswith("STACK")]
    expect_all(lines, dumps, done)
    stacks = [[int(pc) for pc in line.split()[1:]] for line in lines]
    return [Walk(pcs, [False] * len(pcs)) for pcs in stacks]


WALKERS: dict[str, Callable[[str, Sequence[Path]], list[Walk]]] = {
    "barewalk": barewalk,
    "ebp": ebp,
    "minidump-stackwalk": minidump_stackwalk,
    "lldb": lldb,
}
