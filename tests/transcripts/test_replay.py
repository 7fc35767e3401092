import json
import re

import pytest

from tests.real_hosts.clis import CLIS
from tests.rig import until
from tests.transcripts.player import fits, read_lines
from tests.transcripts.scenarios import HERE, SCENARIOS, Chat, transcript_of

TRANSCRIPTS = sorted(HERE.glob("*/*.jsonl"))
each_transcript = pytest.mark.parametrize("path", TRANSCRIPTS, ids=lambda it: f"{it.parent.name}-{it.stem}")


class Replay(Chat):
    def __init__(self, rig, transcript):
        self.report = rig.folder / "report.jsonl"
        self.report.touch()
        rig.env["PATH"] = str(rig.folder / "nothing")  # No real CLI can be found, and no Node.
        super().__init__(rig, transcript.parent.name, "player.py", transcript, self.report)

    def lines_met(self):
        """Returns the numbers of the lines that the bridge has satisfied. It fails if the bridge has strayed."""
        entries = read_lines(self.report)
        if faults := [entry["fault"] for entry in entries if "fault" in entry]:
            pytest.fail(faults[0])
        return [entry["met"] for entry in entries]

    def until(self, probe):
        def look():
            found = probe()
            self.lines_met()
            return found

        return until(look)


@each_transcript
def test_the_bridge_plays_its_part(rig, path):
    chat = Replay(rig, path)
    chat.play(SCENARIOS[path.stem])
    lines = enumerate(map(json.loads, path.read_bytes().splitlines()), 1)
    assert chat.lines_met() == [number for number, line in lines if line.keys() & {"start", "bridge"}]


def test_every_scenario_has_its_transcripts():
    for title, scenario in SCENARIOS.items():
        found = [name for name in CLIS if transcript_of(name, title).exists()]
        assert found == list(CLIS) if scenario.script else found, title


def test_the_transcripts_are_small_and_name_no_machine():
    for path in TRANSCRIPTS:
        text = path.read_text("utf-8")
        assert len(text) < 16_000, path
        assert not re.findall(r"(?<![\w.])/(?:work|tmp|root|home|Users|var)/|pytest|127\.0\.0\.1", text), path


@pytest.mark.parametrize(
    ("actual", "as_a_reply", "as_a_call"),
    [
        ({"decision": "no", "why": "It is late."}, True, True),
        ({"decision": "no", "why": "It is late.", "always": True}, False, True),
        ({"decision": "not now", "why": "It is late."}, False, False),
        ({"decision": "no", "why": "It is early."}, False, False),
        ({"why": "It is late."}, False, False),
        (None, False, False),
    ],
)
def test_only_a_call_may_have_more_than_was_recorded(actual, as_a_reply, as_a_call):
    wanted = {"decision": "no", "why": "…late…"}
    assert (fits(actual, wanted), fits(actual, wanted, may_have_more=True)) == (as_a_reply, as_a_call)
