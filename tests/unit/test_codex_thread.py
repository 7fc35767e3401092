"""What the bridge concludes from the replies of an open Codex terminal's server."""

import asyncio
from unittest import mock

import pytest

from bridge.agents.clis.codex.terminal import CodexThread
from bridge.port import ThreadState


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        ({"error": {"code": -32001}}, ThreadState.BUSY),
        ({"error": {"code": -32603}}, ThreadState.BUSY),
        ({"error": {"code": -32600}}, ThreadState.GONE),
        ({"result": {"thread": {"status": {"type": "notLoaded"}}}}, ThreadState.GONE),
        ({"result": {"thread": {"status": {"type": "systemError"}}}}, ThreadState.IDLE),
    ],
)
def test_a_passing_error_is_not_taken_for_a_terminal_that_has_quit(reply, state):
    with mock.patch.object(CodexThread, "_call", return_value=reply):
        assert asyncio.run(CodexThread("socket", "thread").state()) is state
