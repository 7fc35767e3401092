"""Runs a real CLI, and logs each line of its channel before passing it on, so that no effect precedes its cause.

Its arguments are the log, the real program, and then that program's own.
"""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from player import CHANNEL_WORDS, append


def copy(source, target, log, side):
    for line in source:
        if line.startswith(b"{"):
            append(log, {side: json.loads(line)})
        target.write(line)
        target.flush()
    target.close()


def main(log, *argv):
    if CHANNEL_WORDS.isdisjoint(argv):
        os.execv(argv[0], argv)
    append(log, {"start": " ".join(argv[1:])})
    cli = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    threading.Thread(target=copy, args=(sys.stdin.buffer, cli.stdin, log, "bridge"), daemon=True).start()
    copy(cli.stdout, sys.stdout.buffer, log, "cli")
    os._exit(cli.wait())  # A normal exit would wait for the thread that holds stdin.


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
