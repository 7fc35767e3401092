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


def test_tokens_stay_with_their_server(rig, world):
    rig.pair()
    rig.env["CLAW_BASE_URL"] = rig.sandbox.url.replace("127.0.0.1", "localhost")
    assert (rig.cli("run").returncode, world.dials) == (3, 0)


def test_netrc_does_not_replace_the_token(rig, world):
    (rig.folder / ".netrc").write_text("default login me password secret\n")
    rig.start()
    assert until(lambda: rig.calls(world.agent_id))[0]["headers"]["authorization"].startswith("Bearer ")
