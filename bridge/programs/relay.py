"""Joins its input and output to a Unix socket, for a CLI that can only start its MCP servers as programs.

It is run by its path and imports nothing of ours, so it starts at once under any HOME.
"""

import contextlib
import os
import socket
import sys
import threading

CHUNK = 1 << 16


def command(path: str) -> list[str]:
    return [sys.executable, "-I", "-S", __file__, path]


def _pass_input(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, CHUNK):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


def main(path: str) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        threading.Thread(target=_pass_input, args=(connection,), daemon=True).start()
        while data := connection.recv(CHUNK):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
