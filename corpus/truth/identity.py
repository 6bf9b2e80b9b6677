"""What a minidump says of a module's file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Identity:
    word: int
    size: int
    timestamp: int = 0
    codeview: bytes = b""
