"""A client of QEMU's gdb stub, on a Unix socket."""

import socket
import subprocess
import time
from pathlib import Path


class Stub:
    def __init__(self, path: Path, qemu: subprocess.Popen[bytes]) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        while self.socket.connect_ex(str(path)) and qemu.poll() is None:
            time.sleep(0.02)

    def send(self, text: str) -> None:
        self.socket.sendall(f"${text}#{sum(text.encode()) % 256:02x}".encode())
        self.socket.recv(1)

    def reply(self) -> str:
        data = b""
        while data[-3:-2] != b"#":
            if not (more := self.socket.recv(65536)):
                return ""
            data += more
        # After the program's exit there is nobody to acknowledge to.
        if b"$W" not in data:
            self.socket.sendall(b"+")
        return data[data.index(b"$") + 1 : -3].decode()

    def ask(self, text: str) -> str:
        self.send(text)
        return self.reply()
