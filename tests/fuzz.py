"""Coverage-guided fuzzing.

python -m tests.fuzz frames|requests|events|mcp|answers|commands|hooks|replies|calls [SECONDS]
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["bridge"]):
    from tests import fuzz_lines, fuzz_targets, fuzz_words

TARGETS = {
    "frames": (fuzz_targets.check_frame, fuzz_targets.FRAMES),
    "requests": (fuzz_targets.check_request, fuzz_targets.REQUESTS),
    "events": (fuzz_lines.check_event, fuzz_lines.EVENTS),
    "mcp": (fuzz_lines.check_mcp_line, fuzz_lines.MCP_LINES),
    "answers": (fuzz_lines.check_answer, fuzz_lines.ANSWERS),
    "commands": (fuzz_lines.check_command_line, fuzz_lines.COMMAND_LINES),
    "hooks": (fuzz_lines.check_hook_input, fuzz_lines.HOOK_INPUTS),
    "replies": (fuzz_words.check_reply, fuzz_words.REPLIES),
    "calls": (fuzz_words.check_call, fuzz_words.CALLS),
}
WORDS = [
    "```",
    "~~~",
    "\\n",
    "\\r\\n",
    "\\ud83d",
    "\\u200d",
    "\\u0000",
    "null",
    "1e999",
    "NaN",
    "[]",
    "{}",
    "clawchat:",
]


def main(name, seconds="600"):
    check, samples = TARGETS[name]

    def try_input(data):
        """Raw bytes seldom get past the JSON reader, so each input also replaces one value of a good sample."""
        check(data)
        if len(data) > 2:
            try:
                value = json.loads(data[2:])
            except (ValueError, RecursionError):
                value = data[2:].decode(errors="replace")
            check(
                json.dumps(
                    fuzz_targets.with_replaced(samples[data[0] % len(samples)], data[1], value)
                ).encode()
            )

    with tempfile.TemporaryDirectory() as folder:
        corpus, dictionary = Path(folder, "corpus"), Path(folder, "dictionary")
        corpus.mkdir()
        for n, sample in enumerate(samples):
            (corpus / str(n)).write_text(json.dumps(sample))
        dictionary.write_text("\n".join(map(json.dumps, WORDS)))
        limits = [
            f"-max_total_time={seconds}",
            "-max_len=2000",
            "-timeout=10",
            "-rss_limit_mb=512",
            "-seed=1",
        ]
        atheris.Setup([sys.argv[0], str(corpus), f"-dict={dictionary}", *limits], try_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
