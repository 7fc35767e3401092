"""What a preset's session is sent, with a stand-in for Claude Code that keeps a diary."""

import base64
import json
from types import SimpleNamespace

import pytest

from bridge.agents.media import MOST_BYTES
from bridge.agents.prompts import REMINDER
from bridge.formats.prompt import GROUP_RULES
from bridge.turns.states import State
from tests.process.stand_ins import fake_cli
from tests.rig import until

PNG, JPEG, GIF, WEBP = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF89a", b"RIFF\n\0\0\0WEBP"

# Each file in the folder CUES switches on one way of behaving.
CLAUDE = r"""
if sys.argv[1] == 'auth':
    print('{"authMethod": "api_key"}')
    sys.exit()
session = sys.argv[sys.argv.index('--resume') + 1] if '--resume' in sys.argv else f'session-{os.getpid()}'
cues = pathlib.Path(CUES)

def emit(kind, **rest):
    print(json.dumps({'type': kind, 'session_id': session} | rest), flush=True)

def answer(content, **rest):
    text, pictures = content[-1]['text'], [block['source'] for block in content[:-1]]
    entry = {'session': session, 'text': text, 'pictures': pictures, 'arguments': ' '.join(sys.argv)}
    print(json.dumps(entry), file=open(cues / 'diary', 'a'), flush=True)
    if (cues / 'forgets').exists() and '--resume' in sys.argv:
        sys.exit('No conversation found')
    emit('system', subtype='init', tools=[])
    if pictures and (cues / 'keeps').exists():
        (cues / session).touch()
    if (cues / 'compacts').exists():
        emit('system', subtype='compact_boundary')
    if (cues / 'acts').exists():
        emit('assistant', message={'content': [{'type': 'tool_use', 'name': 'Bash', 'input': {}}]})
    if (cues / 'down').exists():
        emit('result', is_error=True, result='API Error: 529 Overloaded', **rest)
    elif (cues / 'blind').exists() and (pictures or (cues / session).exists()):
        emit('result', is_error=True, result='API Error: 400 Could not process image', **rest)
    else:
        emit('result', result=f'reply-{len(open(cues / "diary").readlines())}', **rest)

if '--input-format' in sys.argv:
    for line in map(json.loads, sys.stdin):
        if line['type'] == 'user':
            answer(line['message']['content'], user_message_uuids=[line.get('uuid')])
else:
    answer([{'text': sys.stdin.read()}])
"""


class Claude:
    def __init__(self, rig):
        self._rig, self._cues = rig, rig.folder / "cues"
        self._cues.mkdir()
        (self._cues / "diary").touch()
        fake_cli(rig, "claude", f"CUES = {str(self._cues)!r}\n{CLAUDE}")

    def _prompts(self):
        return [SimpleNamespace(**json.loads(it)) for it in (self._cues / "diary").read_text().splitlines()]

    def turn(self, *pieces, cues=(), ends=State.ANSWERED, direct=False, reply_to=""):
        """Has a guest, or the owner, say something. Returns each prompt that this caused."""
        world, before = self._rig.world, len(self._prompts())
        for cue in cues:
            (self._cues / cue).touch()
        start = (
            (world.direct, world.owner) if direct else (world.group, world.friend, world.mention(world.me))
        )
        self._rig.expect(world.say(*start, *pieces, reply_to=reply_to), ends)
        for cue in cues:
            (self._cues / cue).unlink()
        return self._prompts()[before:]


@pytest.fixture
def claude(rig, world):
    claude = Claude(rig)
    world.configure(world.group, reply_mode="mention")
    rig.start(groups="on", preset="claude")
    return claude


def picture(rig, content=PNG):
    return rig.file(content, "photo.png", "image/png")


def handed(prompt):
    return [(it["media_type"], base64.b64decode(it["data"])) for it in prompt.pictures]


@pytest.mark.parametrize("direct", [False, True], ids=["guest", "owner"])
def test_the_newest_four_real_pictures_are_handed_over(rig, claude, direct):
    contents = [PNG + b"oldest", PNG, JPEG, GIF, WEBP, b"<svg/>"]
    [prompt] = claude.turn(*(picture(rig, content) for content in contents), direct=direct)
    assert handed(prompt) == [
        ("image/png", PNG),
        ("image/jpeg", JPEG),
        ("image/gif", GIF),
        ("image/webp", WEBP),
    ]
    assert prompt.text.count("shown to you as picture") == 4
    assert prompt.text.count("cannot open: do not guess") == (0 if direct else 2)
    assert (str(rig.home.root) in prompt.text) == direct


def test_a_picture_may_be_as_large_as_the_limit_and_no_larger(rig, claude):
    [prompt] = claude.turn(*(picture(rig, PNG.ljust(MOST_BYTES + more)) for more in (0, 1)))
    assert [len(content) for _, content in handed(prompt)] == [MOST_BYTES]


def test_a_picture_in_the_context_is_handed_over_once_unless_it_is_quoted(rig, world, claude):
    aside = world.say(world.group, world.owner, picture(rig))
    [prompt] = claude.turn("hello")
    assert handed(prompt) == [("image/png", PNG)]
    [prompt] = claude.turn("and now?")
    assert handed(prompt) == []
    [prompt] = claude.turn("what is this?", picture(rig, GIF), reply_to=aside)
    assert handed(prompt) == [("image/png", PNG), ("image/gif", GIF)]


@pytest.mark.parametrize("direct", [False, True], ids=["guest", "owner"])
def test_a_refused_picture_is_left_out_in_the_same_session(rig, claude, direct):
    [first] = claude.turn("hello", direct=direct)
    refused, again = claude.turn(picture(rig), cues=["blind"], direct=direct)
    assert (len(refused.pictures), again.pictures, again.session) == (1, [], first.session)
    assert "cannot see" in again.text
    [later] = claude.turn(picture(rig), direct=direct)
    assert len(later.pictures) == 1


@pytest.mark.parametrize("direct", [False, True], ids=["guest", "owner"])
def test_a_session_that_keeps_a_refused_picture_is_replaced(rig, world, claude, direct):
    [first] = claude.turn("kiwi", direct=direct)
    *_, fresh = claude.turn(picture(rig), cues=["blind", "keeps"], direct=direct)
    assert (fresh.pictures, fresh.session == first.session) == ([], False)
    assert "kiwi" in fresh.text
    assert "Be brief and friendly." in fresh.text
    until(lambda: any("started a new one" in text for text in rig.said(world.direct)))
    assert [it.session for it in claude.turn("and now?", cues=["blind"], direct=direct)] == [fresh.session]


def test_a_picture_from_an_earlier_turn_does_not_break_the_chat(rig, claude):
    [first] = claude.turn(picture(rig), cues=["keeps"])
    prompts = claude.turn("only words", cues=["blind"])
    assert [it.session == first.session for it in prompts] == [True, False]


def test_a_run_that_has_called_a_tool_is_not_repeated(rig, claude):
    assert len(claude.turn(picture(rig), cues=["acts", "blind"], ends=State.FAILED, direct=True)) == 1


def test_an_outage_does_not_cost_the_session(rig, world, claude):
    [first] = claude.turn(picture(rig))
    assert len(claude.turn("words", cues=["down"], ends=State.FAILED)) == 1
    claude.turn(picture(rig), cues=["down"], ends=State.FAILED)
    assert claude.turn("back?")[-1].session == first.session
    assert not any("started a new one" in text for text in rig.said(world.direct))


def test_a_resumed_session_is_sent_only_what_it_has_not_seen(rig, world, claude):
    world.say(world.group, world.owner, "apple")
    [first] = claude.turn("banana")
    assert all(words in first.text for words in ("planning a hike", "apple", "banana"))
    rig.stop()
    rig.start()
    world.say(world.group, world.owner, "cherry")
    rig.ask(chat_id=world.group, text="damson")
    [second] = claude.turn("elder")
    assert second.session == first.session
    assert all(words in second.text for words in (REMINDER, "cherry", "damson", "elder"))
    assert not any(it in second.text for it in (GROUP_RULES, "planning a hike", "apple", "banana", "reply-1"))
    [third] = claude.turn("fig")
    assert not any(words in third.text for words in ("cherry", "damson", "elder", "reply-"))


def test_a_guests_rules_are_in_each_system_prompt_and_in_no_prompt(claude):
    for run in (*claude.turn("one"), *claude.turn("two")):
        assert (run.arguments.count(GROUP_RULES), run.text.count(GROUP_RULES)) == (1, 0)


def test_a_lost_session_is_replaced_by_one_that_is_sent_everything(claude):
    claude.turn("apple")
    _, fresh = claude.turn("banana", cues=["forgets"])
    assert all(words in fresh.text for words in ("planning a hike", "apple", "reply-1", "banana"))


@pytest.mark.parametrize(
    ("cues", "ends"), [([], State.ANSWERED), (["down"], State.FAILED)], ids=["answered", "failed"]
)
def test_the_description_is_sent_once_more_after_a_compaction(claude, cues, ends):
    claude.turn("one")
    claude.turn("two", cues=["compacts", *cues], ends=ends)
    assert ["planning a hike" in claude.turn(text)[-1].text for text in ("three", "four")] == [True, False]


def test_the_description_is_sent_once_more_when_it_changes(world, claude):
    claude.turn("one")
    world.describe(world.group, "Speak only French.")
    told = until(lambda: [it for it in claude.turn("two") if "French" in it.text], pause=0.2)
    assert told[0].text.startswith("Your name is")
    assert "French" not in claude.turn("three")[0].text
