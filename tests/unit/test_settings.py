from pathlib import Path

import pytest
from dotenv import dotenv_values

from bridge.basics.faults import BadUsage
from bridge.config import settings
from bridge.config.home import Home

EXAMPLE = Path(__file__).parents[2] / ".env.example"


@pytest.fixture
def load(tmp_path):
    def load(content="", **environment):
        (tmp_path / ".env").write_bytes(content if isinstance(content, bytes) else content.encode())
        return settings.load(Home(tmp_path), environment)

    return load


def test_the_example_names_every_setting_and_changes_none(load):
    assert dotenv_values(EXAMPLE).keys() == settings.TABLE.keys()
    assert load(EXAMPLE.read_text()) == load()
    assert EXAMPLE.read_text().count(". (live)\n") == sum(setting.live for setting in settings.TABLE.values())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffCLAW_GROUPS=on",
        "CLAW_GROUPS=YES\r\n",
        "A=b\rCLAW_GROUPS=1\r",
        " export claw_groups = ' True '  # ünï",
        "other junk\nCLAW_GROUPS=on\xa0",
    ],
)
def test_the_switch_as_people_type_it(load, text):
    assert load(text) == load("CLAW_GROUPS=on")
    assert load(text)[0].groups


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("CLAW_GROUPS=maybe", "CLAW_GROUPS"),
        ("CLAW_GROUPS=“on”", "CLAW_GROUPS"),
        ("CLAW_GROUPS: on", "CLAW_GROUPS"),
        ('CLAW_GROUPS="on', "CLAW_GROUPS"),
        ("CLAW_GROUPS=on".encode("utf-16"), "UTF-8"),
        ("CLAW_TIMEZONE=Asia/Kolkatta", "such as Asia/Kolkata"),
        ("CLAW_TIMEZONE=../../etc/passwd", "CLAW_TIMEZONE"),
        ("CLAW_KEEP_DAYS=0", "CLAW_KEEP_DAYS"),
        ("CLAW_BASE_URL=example.org", "https://"),
        ("CLAW_BASE_URL=http://a:b", "https://"),
        ("CLAW_WAKE_CMD=say 'hi", "quote"),
        ("CLAW_ADDRESSED_BY=shout", "reply"),
        ("CLAW_PRESET=claude\nCLAW_ANSWER_CMD=cat", "both"),
        (
            "CLAW_PRESET=gemini\nCLAW_PRESET_ARGS=-m pro --output-format=stream-json",
            "with --output-format. Remove",
        ),
        ("CLAW_PRESET=gemini\nCLAW_PRESET_ARGS=--sandbox", "with --sandbox. Remove"),
    ],
)
def test_a_bad_value_names_its_cause(load, content, cause):
    with pytest.raises(BadUsage, match=cause):
        load(content)


def test_a_misspelt_name_gets_the_nearest_real_one(load):
    assert "CLAW_AGENT_DOOR" in load("CLAW_AGENT_DOR=on")[1][0]


def test_a_zone_as_people_type_it(load):
    assert str(load("CLAW_TIMEZONE=america/new york")[0].timezone) == "America/New_York"


def test_the_environment_wins(load):
    assert not load("CLAW_GROUPS=on", CLAW_GROUPS="off")[0].groups


def test_defaults_that_follow_from_other_settings(load):
    current, _ = load("CLAW_BASE_URL=HTTPS://Example.org/\nCLAW_PRESET=Codex")
    assert (current.ws_url, current.media_url) == ("wss://example.org/ws", "https://example.org")
    assert not current.preset_guests and load("CLAW_PRESET=claude")[0].preset_guests


def test_paths_in_a_command_start_at_the_home_and_nothing_is_expanded(load, tmp_path):
    (tmp_path / "host.py").touch()
    current, _ = load("CLAW_ANSWER_CMD=bin/python host.py 'two words' ${HOME} *")
    assert current.answer_cmd == (
        f"{tmp_path}/bin/python",
        f"{tmp_path}/host.py",
        "two words",
        "${HOME}",
        "*",
    )
