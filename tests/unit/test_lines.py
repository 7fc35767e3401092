"""The fuzzer's checks of lines and of a model's words, on every value of every sample."""

import json

import pytest

from tests import fuzz_lines, fuzz_words
from tests.fuzz_targets import with_replaced

ODD_VALUES = [None, True, -1, 10**400, float("inf"), "", "\0", "\ud83d", "a" * 5000, [], [[]], {}, {"a": {}}]


@pytest.mark.parametrize(
    ("check", "samples"),
    [
        (fuzz_lines.check_event, fuzz_lines.EVENTS),
        (fuzz_lines.check_mcp_line, fuzz_lines.MCP_LINES),
        (fuzz_lines.check_answer, fuzz_lines.ANSWERS),
        (fuzz_lines.check_command_line, fuzz_lines.COMMAND_LINES),
        (fuzz_lines.check_hook_input, fuzz_lines.HOOK_INPUTS),
        (fuzz_words.check_reply, fuzz_words.REPLIES),
        (fuzz_words.check_call, fuzz_words.CALLS),
    ],
    ids=["events", "mcp", "answers", "commands", "hooks", "replies", "calls"],
)
def test_no_odd_value_breaks_a_reader(check, samples):
    lines = {
        json.dumps(with_replaced(sample, place, value))
        for sample in samples
        for place in range(25)
        for value in ODD_VALUES
    }
    for line in sorted(lines):
        check(line.encode())
