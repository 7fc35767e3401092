"""`init`, finding the home, `stop`, installing the service, and what `doctor` says about a set-up."""

import contextlib
import json
import os
import plistlib
import pty
import re
import select
import shutil
import subprocess

import pytest
from dotenv import dotenv_values

from bridge.agents import clis
from bridge.config.home import Home
from bridge.store.status import is_running
from tests.process.stand_ins import stand_in
from tests.rig import PATIENCE, PROGRAM, until


def install_cli(rig, name="claude", status='{"loggedIn": true}'):
    version = clis.named(name).tried_version
    stand_in(rig, name, f"""if [ "$1" = --version ]; then echo {version}; else echo '{status}'; fi""")


@pytest.fixture(autouse=True)
def managed(rig):
    """Leaves only stand-ins on PATH. It returns a function that takes the calls made to a service manager."""
    calls = rig.folder / "manager-calls"
    calls.touch()
    for manager in ("systemctl", "launchctl"):
        stand_in(rig, manager, f'echo "$*" >> "{calls}"')
    rig.env["PATH"] = str(rig.folder / "stand-ins")

    def take():
        lines = calls.read_text().splitlines()
        calls.write_text("")
        return lines

    return take


@pytest.fixture
def project(rig):
    (rig.folder / "my project").mkdir()
    return (rig.folder / "my project").resolve()


@pytest.fixture
def default(rig):
    """The default home, for a user who names none."""
    del rig.env["CLAW_HOME"]
    return Home(rig.folder.resolve() / ".local/share/claw-bridge")


def run_in(rig, folder, *words, **variables):
    done = subprocess.run(
        [*PROGRAM, *words],
        env=rig.env | variables,
        cwd=folder,
        input="",
        text=True,
        capture_output=True,
        timeout=PATIENCE,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def init_on_a_terminal(rig, folder, *dialogue):
    """Types each answer once its question shows. Returns the exit status and all that was shown."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*PROGRAM, "init"], env=rig.env, cwd=folder, stdin=theirs, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    shown, seen = "", 0

    def read():
        nonlocal shown
        assert select.select([ours], [], [], PATIENCE)[0], shown
        with contextlib.suppress(OSError):
            shown += (more := os.read(ours, 4096)).decode(errors="replace")
            return more

    try:
        for question, answer in dialogue:
            while question not in shown[seen:]:
                assert read(), shown
            seen = len(shown)
            os.write(ours, answer.encode())
        while read():
            pass
        return process.wait(PATIENCE), shown
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def chosen(home):
    values = dotenv_values(home.env_file)
    return [values.get(f"CLAW_{name}") for name in ("PRESET", "WORKDIR", "GROUPS")]


def test_on_a_terminal_the_defaults_lead_to_a_running_service(rig, world, project, default, managed):
    install_cli(rig)
    questions = ("Which CLI", "project folder", "group chats", "as a service")
    status, shown = init_on_a_terminal(
        rig, project, ("connect code", f"{world.code}\n"), *((question, "\n") for question in questions)
    )
    assert (status, chosen(default)) == (0, ["claude", str(project), "off"]), shown
    assert default.pairing.exists() and managed() and os.listdir(project) == []


def test_on_a_terminal_a_mistake_is_asked_again(rig, world, project, managed):
    install_cli(rig)
    install_cli(rig, "codex", "Logged in")
    status, shown = init_on_a_terminal(
        rig,
        rig.folder,
        ("connect code", f"{world.code}\n"),
        ("(claude, codex, none)", "c\n"),
        ("Type one of", "co\n"),
        ("project folder", "nowhere\n"),
        ("is not a folder", "~/my project\n"),
        ("group chats", "Y\n"),
        ("as a service", "n\n"),
    )
    assert (status, chosen(rig.home), managed()) == (0, ["codex", str(project), "on"], []), shown
    assert f"claw-bridge run --home {rig.home.root}" in shown


def test_leaving_the_questions_spends_and_writes_nothing(rig, world, project, default):
    status, _ = init_on_a_terminal(rig, project, ("connect code", f"{world.code}\n"), ("group chats", "\x04"))
    assert (status, world.calls, default.root.exists()) == (2, [], False)


def test_after_init_it_runs_and_sends_from_any_folder(rig, world, project, default, managed):
    assert run_in(rig, project, "init", world.code).returncode == 0
    rig.home = default
    rig.start()
    assert run_in(rig, project, "send", "deployed").returncode == 0
    assert (rig.said(), os.listdir(project), managed()) == (["deployed"], [], [])


@pytest.mark.parametrize(
    ("flags", "env_file", "complaint"),
    [
        (["--preset", "codex"], "", "not on PATH"),
        (["--preset", "claude"], "", "not logged in"),
        (["--preset", "none", "--workdir", "nowhere"], "", "not a folder"),
        (["--preset", "none"], "CLAW_KEEP_DAYS=soon\n", "CLAW_KEEP_DAYS"),
        (["--preset", "claude"], "CLAW_ANSWER_CMD=/bin/cat\n", "both set"),
    ],
)
def test_the_code_is_not_spent_if_anything_else_fails(rig, world, flags, env_file, complaint):
    install_cli(rig, status='{"loggedIn": false}')
    rig.home.env_file.write_text(env_file)
    done = rig.cli("init", world.code, *flags)
    assert done.returncode and complaint in done.stderr
    assert (world.codes[world.code], rig.home.env_file.read_text()) == ("", env_file)


def test_the_code_is_not_spent_if_the_shell_names_a_cli_that_fails(rig, world):
    rig.env["CLAW_PRESET"] = "codex"
    assert rig.cli("init", world.code, "--preset", "none").returncode == 1
    assert world.codes[world.code] == ""


def test_the_code_is_not_spent_on_a_damaged_database(rig, world):
    rig.home.database.write_text("This is no database. " * 20)
    assert rig.cli("init", world.code).returncode == 3
    assert world.codes[world.code] == ""


def test_init_needs_a_code_that_works(rig):
    assert [rig.cli("init", *code).returncode for code in ([], ["WRONG234"])] == [2, 1]
    assert not rig.home.pairing.exists()


def test_run_again_it_keeps_the_pairing_and_the_other_lines(rig, world, project):
    install_cli(rig)
    own = "# Mine.\nOTHER='a b'\nexport CLAW_KEEP_DAYS=7"
    rig.home.env_file.write_text(own)
    assert rig.cli("init", spent := world.code, "--workdir", "my project", "--groups").returncode == 0
    paired, code = rig.home.pairing.read_bytes(), world.new_code()
    assert (rig.cli("init").returncode, chosen(rig.home)) == (0, ["claude", str(project), "on"])
    refused = rig.cli("init", code, "--no-groups", "--preset", "none")
    assert (refused.returncode, chosen(rig.home)[0]) == (2, "claude") and "--home" in refused.stderr
    assert rig.cli("init", spent, "--no-groups", "--preset", "none").returncode == 0
    assert chosen(rig.home) == ["", str(project), "off"]
    assert (rig.home.pairing.read_bytes(), world.codes[code]) == (paired, "")
    written = rig.home.env_file.read_text()
    assert written.startswith(f"{own}\n") and written.count("CLAW_GROUPS") == 1


def test_init_takes_a_dragged_folder_and_rewrites_a_name_in_lower_case(rig, world, project):
    install_cli(rig)
    rig.home.env_file.write_text("CLAW_GROUPS=on\nclaw_groups=on\n")
    done = rig.cli("init", world.code, "--workdir", "my\\ project", "--no-groups")
    assert "add --preset" in done.stdout and chosen(rig.home) == ["claude", str(project), "off"]
    assert "claw_groups=off" in rig.home.env_file.read_text()


def test_init_spends_no_code_where_a_folder_is_called_env(rig, world):
    rig.home.env_file.mkdir()
    assert "is a folder" in rig.cli("init", world.code).stderr and not rig.calls("/connect")


def test_a_refused_code_leaves_nothing_that_would_hide_the_default_home(rig, world, project, default):
    assert rig.cli("init", world.code).returncode == 0
    assert (run_in(rig, project, "pair", "WRONG234").returncode, list(project.iterdir())) == (1, [])
    world.mischief.loses_answers.add("/connect")
    assert run_in(rig, project, "pair", world.new_code()).returncode == 1
    assert Home(project).device.exists()  # That code may be spent, and only this device can try it again.


def test_init_uses_a_paired_working_directory_or_else_the_data_folder(rig, world, project, default):
    rig.pair()
    assert run_in(rig, rig.home.root, "init", "--groups").returncode == 0
    assert chosen(rig.home)[2] == "on"
    data = rig.folder / "data"
    assert run_in(rig, project, "init", world.new_code(), XDG_DATA_HOME=str(data)).returncode == 0
    assert Home(data / "claw-bridge").pairing.exists() and not default.root.exists()


def test_when_the_default_home_is_meant(rig, world, project, default):
    def found(**variables):
        return json.loads(run_in(rig, project, "status", "--json", **variables).stdout)["home"]

    default.create()
    assert found() == str(project)
    rig.home = default
    rig.pair()
    (project / ".env").write_text("# CLAW_GROUPS=on\nPORT=1\n")
    assert found() == str(default.root)
    assert found(CLAW_TURN="turn.json") == str(project)
    for name, winner in ((".claw", project), ("inbox", default.root), ("outbox", default.root)):
        (project / name).mkdir()
        assert found() == str(winner)
        (project / name).rmdir()
    (project / ".env").write_text("PORT=1\nexport CLAW_GROUPS=on\n")
    assert found() == str(project)
    (project / ".env").unlink()
    assert run_in(rig, project, "pair", world.new_code(), "--same-agent").returncode == 0
    assert os.listdir(project) == []
    assert run_in(rig, project, "pair", world.new_code()).returncode == 0
    assert Home(project).pairing.exists()


@pytest.mark.parametrize(
    "command",
    [
        "run",
        "send hi",
        "do list_friends",
        "ask Sure?",
        "wait --timeout 0",
        "status",
        "why",
        "usage",
        "doctor",
        "stop",
        "service --install",
    ],
)
def test_a_command_that_finds_no_home_leaves_nothing_behind(rig, project, default, command):
    before = set(rig.folder.rglob("*"))
    run_in(rig, project, *command.split())
    assert set(rig.folder.rglob("*")) == before


def test_stop_ends_the_bridge_cleanly_and_waits(rig):
    rig.start()
    assert (rig.cli("stop").returncode, is_running(rig.home)) == (0, False)
    assert rig.process.wait(PATIENCE) == 0


def test_stop_spares_a_process_that_has_the_old_id(rig):
    with subprocess.Popen([shutil.which("cat")], stdin=subprocess.PIPE) as other:
        rig.home.status.write_text(json.dumps({"pid": other.pid}))
        done = rig.cli("stop")
    assert (done.returncode, "No bridge" in done.stdout, other.returncode) == (0, True, 0)


def test_a_systemd_unit_is_installed_renewed_and_removed(rig, managed):
    rig.pair()
    assert rig.cli("service", "--systemd", "--install").returncode == 0
    [unit] = (rig.folder / ".config/systemd/user").iterdir()
    assert unit.read_text() == rig.cli("service", "--systemd").stdout
    assert managed() == ["--user daemon-reload", f"--user enable --now {unit.name}"]
    rig.cli("service", "--systemd", "--install")
    assert f"--user restart {unit.name}" in managed()
    assert [rig.cli("service", "--systemd", "--uninstall").returncode for _ in range(2)] == [0, 0]
    assert managed() == [f"--user disable --now {unit.name}", "--user daemon-reload"]
    assert not unit.exists() and rig.home.pairing.exists()


@pytest.mark.parametrize("flag", ["--systemd", "--launchd"])
def test_the_service_keeps_the_shells_login_in_a_private_file_alone(rig, world, flag):
    (rig.folder / ".codex").mkdir()
    (rig.folder / ".codex/config.toml").write_text('[model_providers.own]\nenv_key = "OWN_LOGIN"\n')
    kept = {
        "ANTHROPIC_AUTH_TOKEN": "hush 1'\n$",
        "OWN_LOGIN": "hush2",
        "ALL_PROXY": "http://me:hush3@127.0.0.1:9",
    }
    rig.configure(answer_cmd=rig.script(f"print([os.environ.get(it) for it in {[*kept, 'BANK_KEY']}])"))
    rig.pair()
    plain, rig.env = rig.env, rig.env | kept | {"BANK_KEY": "hush4", "CLAUDE_CODE_ENTRYPOINT": "cli"}
    said = rig.cli("service", flag, "--install").stdout
    assert all(name in said for name in kept) and not re.search("hush|BANK|ENTRYPOINT", said)
    holders = [path for path in rig.folder.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]
    assert holders == [rig.home.service_variables] and holders[0].stat().st_mode & 0o777 == 0o600

    rig.env = plain
    with subprocess.Popen([*PROGRAM, "run", "--service"], env=plain) as rig.process:
        until(lambda: world.sent)
        rig.tell("go")
        assert until(rig.said) == [str([*kept.values(), None])]
        rig.stop()
    assert (
        "no longer has these, which this shell lacks: ALL_PROXY"
        in rig.cli("service", flag, "--install").stdout
    )
    rig.cli("service", flag, "--uninstall")
    assert not rig.home.service_variables.exists()


def test_a_service_that_cannot_read_its_variables_does_not_start_without_them(rig, world):
    rig.pair()
    rig.home.service_variables.mkdir()
    done = rig.cli("run", "--service")
    assert done.returncode != 0 and rig.home.service_variables.name in done.stderr
    assert "Traceback" not in done.stderr and not world.sent


def test_doctor_checks_the_login_that_the_service_has(rig):
    install_cli(rig, "gemini")
    rig.configure(preset="gemini")
    rig.pair()
    rig.cli("service", "--install")
    rig.env["GEMINI_API_KEY"] = "dummy"
    assert "not logged in" in rig.cli("doctor").stdout
    rig.cli("service", "--install")
    del rig.env["GEMINI_API_KEY"]
    assert rig.cli("doctor").returncode == 0


def test_launchd_is_tried_twice_and_a_protected_folder_is_named(rig):
    stand_in(rig, "launchctl", f'[ -e "{rig.folder}/tried" ] || {{ : > "{rig.folder}/tried"; exit 5; }}')
    rig.configure(workdir=rig.folder / "Documents/shop")
    rig.pair()
    done = rig.cli("service", "--launchd", "--install")
    assert done.returncode == 0 and "out of ~/Documents" in done.stdout


def test_init_checks_the_host_once_keeps_crlf_and_replaces_a_bad_value(rig, world, project):
    stand_in(rig, "claude", f'echo "$1" >> "{rig.folder}/asked"; echo {clis.named("claude").tried_version}')
    rig.home.env_file.write_bytes(b"\xef\xbb\xbfCLAW_GROUPS=perhaps\r\n# mine\r\nCLAW_PRESET=cloud\r\n")
    done = rig.cli("init", world.code, "--preset", "claude", "--groups", "--workdir", str(project))
    assert done.returncode == 0 and (rig.folder / "asked").read_text().count("--version") == 1
    saved = rig.home.env_file.read_bytes()
    assert saved.startswith(b"\xef\xbb\xbfCLAW_GROUPS=on\r\n# mine\r\nCLAW_PRESET=claude\r\n")
    assert saved.count(b"\n") == saved.count(b"\r\n")


def test_a_launch_agent_is_installed_renewed_and_removed(rig, managed):
    rig.pair()
    assert rig.cli("service", "--launchd", "--install").returncode == 0
    [plist] = (rig.folder / "Library/LaunchAgents").iterdir()
    job = plistlib.loads(plist.read_bytes())
    start, end = f"bootstrap gui/{os.getuid()} {plist}", f"bootout gui/{os.getuid()}/{job['Label']}"
    assert (managed(), job["ProgramArguments"][-1]) == ([start], str(rig.home.root))
    rig.cli("service", "--launchd", "--install")
    assert managed() == [end, start]
    assert rig.cli("service", "--launchd", "--uninstall").returncode == 0
    assert (managed(), plist.exists()) == ([end], False)


@pytest.mark.parametrize(("flag", "manager"), [("--systemd", "systemctl"), ("--launchd", "launchctl")])
def test_a_service_that_cannot_start_is_not_left_installed(rig, flag, manager):
    rig.pair()
    stand_in(rig, manager, "echo no session >&2; exit 1")
    done = rig.cli("service", flag, "--install")
    assert (done.returncode, "no session" in done.stderr) == (1, True)
    assert not list(rig.folder.rglob("claw-bridge-*"))


def test_no_service_is_installed_beside_a_running_bridge(rig, managed):
    rig.start()
    done = rig.cli("service", "--install")
    assert (done.returncode, "claw-bridge stop" in done.stderr, managed()) == (3, True, [])


@pytest.mark.parametrize(
    ("preset", "status"), [("claude", '{"loggedIn": false}'), ("codex", "Not logged in"), ("gemini", "")]
)
def test_doctor_fails_for_a_cli_that_is_logged_out(rig, preset, status):
    rig.pair()
    rig.configure(preset=preset)
    install_cli(rig, preset, status)
    done = rig.cli("doctor")
    assert (done.returncode, "not logged in" in done.stdout) == (1, True)
    install_cli(rig, preset, "An answer from a later release.")
    rig.env["GEMINI_API_KEY"] = "made-up"
    assert rig.cli("doctor").returncode == 0


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ('# model_provider = "mine"', "codex login"),
        ('model_provider = "openai"', "codex login"),
        ('model_provider = "mine"\n[model_providers.mine]\nenv_key = "MY_KEY"', "MY_KEY"),
        ('model_provider = "ollama"', None),
    ],
)
def test_codex_needs_the_login_or_the_key_of_its_own_provider(rig, config, complaint):
    rig.pair()
    rig.configure(preset="codex")
    install_cli(rig, "codex", "Not logged in")
    (rig.folder / ".codex").mkdir()
    (rig.folder / ".codex/config.toml").write_text(config)
    done = rig.cli("doctor")
    assert done.returncode == bool(complaint) and (complaint or "") in done.stdout


def test_doctor_fails_for_a_missing_project_and_another_version(rig):
    rig.patch("import bridge\nbridge.__version__ = '0.0.1'")
    rig.start()
    done = rig.cli("doctor")
    assert (done.returncode, "version 0.0.1" in done.stdout) == (1, True)
    rig.stop()
    assert rig.cli("doctor").returncode == 0
    rig.configure(workdir=rig.folder / "gone")
    done = rig.cli("doctor")
    assert (done.returncode, "CLAW_WORKDIR" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"preset": "codex", "workdir": ".."}, "inside CLAW_WORKDIR"),
        ({"workdir": ".."}, "inside CLAW_WORKDIR"),
        ({"preset": "codex", "groups": "on"}, "will refuse"),
        ({"preset": "codex", "groups": "on", "preset_guests": "on"}, None),
    ],
)
def test_doctor_warns_without_failing(rig, settings, warning):
    rig.pair()
    rig.configure(**settings)
    install_cli(rig, "codex", "Logged in")
    done = rig.cli("doctor")
    warnings = [line for line in done.stdout.splitlines() if line.startswith("warn")]
    assert (done.returncode, [warning in line for line in warnings]) == (0, [True] if warning else [])


def test_a_mistake_that_its_caller_was_told_of_needs_no_attention(rig):
    def attention():
        return json.loads(rig.cli("status", "--json").stdout)["attention"]

    rig.start()
    assert rig.cli("send", "hi", "--chat", "nonsense").returncode == 1
    assert rig.cli("do", "list_fiends").returncode == 1
    assert attention() == []
    rig.ask(txet="Nobody reads this receipt.")
    assert until(attention)[0].startswith("1 request(s)")


def test_init_never_replaces_an_agent_that_is_paired_with_another_server(rig):
    rig.pair()
    elsewhere = rig.home.pairing.read_text().replace(rig.sandbox.url, "http://127.0.0.1:9")
    rig.home.pairing.write_text(elsewhere)
    done = rig.cli("init", rig.world.new_code(), "--preset", "none")
    assert (done.returncode, rig.home.pairing.read_text(), rig.home.env_file.exists()) == (
        2,
        elsewhere,
        False,
    )
    done = rig.cli("pair", rig.world.code)
    assert (done.returncode, rig.home.pairing.read_text()) == (3, elsewhere) and "--new-agent" in done.stderr


def test_the_folders_and_a_new_env_file_are_private_until_the_owner_opens_them(rig, world):
    def modes():
        return [path.stat().st_mode & 0o777 for path in (rig.home.inbox, rig.home.outbox, rig.home.env_file)]

    assert rig.cli("init", world.code, "--preset", "none").returncode == 0
    assert modes() == [0o700, 0o700, 0o600]
    for kept in (0o700, 0o770):
        rig.home.inbox.chmod(0o770)
        rig.start()
        until(lambda: world.connection)
        rig.stop()
        assert modes()[0] == kept


@pytest.mark.parametrize(("setting", "status"), [("wake_cmd", 1), ("answer_cmd", 1), ("transcribe_cmd", 0)])
def test_only_the_transcriber_finds_our_own_command_without_path(rig, setting, status):
    rig.pair()
    rig.env["PATH"] = str(rig.folder)
    rig.configure(**{setting: "claw-bridge guide"})
    done = rig.cli("doctor")
    assert (done.returncode, "missing or not executable" in done.stdout) == (status, bool(status))
