import pytest

from bridge.sandbox import routes
from bridge.sandbox.world import ErrorAnswer
from bridge.store import pairing
from tests.rig import until


def test_pair_checks_before_it_spends_and_greets_once(rig, world):
    assert "pair" in rig.cli("run").stderr
    wrong = rig.cli("pair", "WRONG234")
    assert (wrong.returncode, rig.calls("/connect")) == (1, [])
    assert rig.cli("pair", f" {world.code[:4]}-{world.code[4:].lower()}\n").returncode == 0
    assert rig.home.private.stat().st_mode & 0o077 == rig.home.pairing.stat().st_mode & 0o077 == 0

    rig.start()
    assert rig.cli("run").returncode == 3
    assert rig.stop() == 0
    rig.start()
    rig.ask(chat_id="owner", text="second")
    assert (rig.said(), world.dials) == (["second"], 2)


def test_a_paired_home_needs_to_be_told_which_agent(rig, world):
    rig.pair()
    code = world.new_code()
    refused = rig.cli("pair", code)
    assert (refused.returncode, "--same-agent" in refused.stderr, world.codes[code]) == (3, True, "")
    assert rig.cli("pair", code, "--same-agent").returncode == 0
    assert rig.calls("/connect")[-1]["body"]["user_id"] == world.me


def test_a_new_agent_inherits_nothing_and_nothing_is_lost(rig, world):
    rig.start()
    rig.turn_with(rig.tell("for the old agent"))
    rig.stop()
    world.agent_id, world.me = world.add_agent("Newcomer")
    assert rig.cli("pair", world.new_code(), "--new-agent").returncode == 0
    assert (rig.turns(), rig.home.database.exists()) == ([], False)
    assert len(list(rig.home.private.glob("retired/*/inbox/*.json"))) == 1
    assert pairing.load(rig.home).name == "Newcomer"


def test_a_code_whose_answer_was_lost_can_be_tried_again(rig, world):
    world.mischief.loses_answers.add("/connect")
    assert "try again" in rig.cli("pair", world.code).stderr
    assert rig.cli("pair", world.code).returncode == 0


@pytest.mark.parametrize("code", [16099, 16023, 16014, 16025, None])
def test_the_servers_hint_takes_the_place_of_our_advice(rig, world, monkeypatch, code):
    def refuse(world, request, only_check):
        hint = {"hint": "Open Settings.\x1b[2J\nThen wait."}
        if code:
            raise ErrorAnswer(code, "refused", hint)
        return hint | {"pairable": False, "status": "expired"}

    monkeypatch.setattr(routes, "_connect", refuse)
    done = rig.cli("pair", world.code)
    assert done.returncode == 1 and "Open Settings.\ufffd[2J Then wait." in " ".join(done.stderr.split())
    assert "new code" not in done.stderr and "--new-agent" not in done.stderr


@pytest.mark.parametrize(
    ("is_paired", "flag", "answer", "advised"),
    [
        (True, "--same-agent", {"user_id_status": "owner_mismatch"}, ["--new-agent"]),
        (True, "--same-agent", {"user_id_status": "owner_mismatch", "bound_agent": True}, ["--home"]),
        (True, "--new-agent", {"bound_agent": True}, ["--same-agent", "--home"]),
        (False, "--new-agent", {"bound_agent": True}, ["--home"]),
    ],
)
def test_a_refused_code_gets_only_advice_that_can_work(
    rig, world, monkeypatch, is_paired, flag, answer, advised
):
    if is_paired:
        rig.pair()
    monkeypatch.setattr(routes, "_connect", lambda *_, only_check: {"status": "pending"} | answer)
    said = rig.cli("pair", world.new_code(), flag).stderr
    assert [it for it in ("--same-agent", "--new-agent", "--home") if it in said] == advised


def test_tokens_stay_with_their_server(rig, world):
    rig.pair()
    rig.env["CLAW_BASE_URL"] = rig.sandbox.url.replace("127.0.0.1", "localhost")
    assert (rig.cli("run").returncode, world.dials) == (3, 0)


def test_netrc_does_not_replace_the_token(rig, world):
    (rig.folder / ".netrc").write_text("default login me password secret\n")
    rig.start()
    assert until(lambda: rig.calls(world.agent_id))[0]["headers"]["authorization"].startswith("Bearer ")
