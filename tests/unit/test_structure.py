"""The shape of the project: which way imports point, and docs that agree with the code."""

import ast
import graphlib
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import jsonschema
import pytest

import bridge.agents.starting
import bridge.daemon.lifetime  # noqa: F401
from bridge import cli
from bridge.config import settings
from bridge.formats.requests import ACTIONS, parse
from bridge.formats.schemas import schema
from bridge.rules.values import Reason, Waiting
from bridge.turns.states import Move, State

ROOT = Path(__file__).parents[2]
DOCS = {path.name: path.read_text() for path in (ROOT / "docs").glob("*.md")}

# Each may import only from rows below its own.
LAYERS = [
    "__main__",
    "cli",
    "demo daemon desk mcp service",
    "agents client sandbox speech",
    "port programs",
    "attached",
    "outbound inbound",
    "directory turns",
    "clawchat",
    "store",
    "formats",
    "rules config",
    "basics __init__",
]
DEPTH = {name: depth for depth, row in enumerate(LAYERS) for name in row.split()}


def imports():
    for path in (ROOT / "bridge").rglob("*.py"):
        importer = path.relative_to(ROOT / "bridge").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((importer, (prefix + alias.name).split(".")) for alias in node.names)


INNER = {
    (importer, name[1])
    for importer, name in imports()
    if name[0] == "bridge" and name[1] not in (importer, "__version__")
}


def test_imports_point_one_way():
    assert {
        (importer, imported) for importer, imported in INNER if DEPTH[imported] <= DEPTH[importer]
    } == set()


def test_the_agents_reach_the_running_core_only_through_the_port():
    below = {"store", "formats", "rules", "config", "basics"}
    assert {imported for importer, imported in INNER if importer == "agents"} == {"port", "programs", *below}
    assert {importer for importer, imported in INNER if imported == "port"} == {"agents", "daemon"}


def test_no_modules_import_each_other_in_a_circle():
    paths = {
        ".".join(it.relative_to(ROOT).with_suffix("").parts): it for it in (ROOT / "bridge").rglob("*.py")
    }
    needs = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                spellings = (node.module, f"{node.module}.__init__")
                inner = {f"{node.module}.{alias.name}" for alias in node.names} & paths.keys()
                needs[name] |= inner or {it for it in spellings if it in paths and it != name}
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(paths)


def test_a_class_name_has_one_meaning():
    modules = (ast.parse(path.read_text()) for path in (ROOT / "bridge").rglob("*.py"))
    names = Counter(node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_sandbox_and_the_bridge_share_no_protocol_code():
    assert {imported for importer, imported in INNER if importer == "sandbox"} == {"basics"}
    assert {importer for importer, imported in INNER if imported == "sandbox"} == {"cli", "demo"}


def test_every_public_class_and_package_says_what_it_is_for():
    unexplained = []
    for path in (ROOT / "bridge").rglob("*.py"):
        module = ast.parse(path.read_text())
        if path.name == "__init__.py" and not ast.get_docstring(module):
            unexplained.append(path)
        for node in module.body:
            is_public_class = isinstance(node, ast.ClassDef) and not node.name.startswith("_")
            has_methods = is_public_class and any(
                isinstance(part, ast.FunctionDef | ast.AsyncFunctionDef) for part in node.body
            )
            if has_methods and not ast.get_docstring(node):
                unexplained.append(node.name)
    assert unexplained == []


def test_the_table_of_moves_names_the_modules_that_really_make_them():
    sources = {
        str(path.relative_to(ROOT / "bridge")): path.read_text() for path in (ROOT / "bridge").rglob("*.py")
    }
    for move in Move:
        movers = {name for name, source in sources.items() if re.search(rf"Move\.{move.name}\b", source)}
        assert movers == {f"{name}.py" for name in move.by}, move


def test_the_rules_do_no_io():
    used = {name[0] for importer, name in imports() if importer == "rules"}
    assert used <= {
        "bridge",
        "collections",
        "contextlib",
        "cronsim",
        "datetime",
        "enum",
        "functools",
        "itertools",
        "json",
        "posixpath",
        "re",
        "regex",
        "shlex",
        "tree_sitter",
        "tree_sitter_bash",
        "typing",
        "unicodedata",
    }


@pytest.mark.parametrize("command", ["send", "do", "wait", "status", "why"])
def test_commands_that_run_in_loops_import_nothing_heavy(command):
    probe = f"import sys, bridge.cli.{cli.COMMANDS[command][0]}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", probe], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"asyncio", "requests", "websockets", "watchfiles", "dotenv"} & set(loaded)


def test_a_plain_bridge_connects_before_it_loads_any_host_or_the_http_library():
    probe = "import sys, bridge.cli.run, bridge.daemon.lifetime; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert not {
        "bridge.agents",
        "bridge.port",
        "bridge.programs",
        "requests",
        "urllib3",
        "watchfiles",
        "cronsim",
        "psutil",
    } & set(loaded)


def test_every_action_has_an_example_that_the_schema_and_the_parser_accept():
    lines = [
        line
        for block in re.findall(r"```json\n(.*?)```", DOCS["actions.md"] + DOCS["orchestration.md"], re.S)
        for line in block.splitlines()
    ]
    jsonschema.validate([json.loads(line) for line in lines], {"items": schema("request")})
    assert {parse(line.encode()).action for line in lines} == set(ACTIONS)


@pytest.mark.parametrize(
    "request_",
    [
        {},
        {"chat_id": "owner"},
        {"text": "hi"},
        {"chat_id": "owner", "text": "hi", "txet": "x"},
        {"action": "react", "chat_id": "owner"},
    ],
)
def test_the_schema_refuses_what_the_parser_does(request_):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(request_, schema("request"))


def test_the_docs_name_every_setting_command_and_outcome():
    assert all(f"`{name}`" in DOCS["settings.md"] for name in settings.TABLE)
    assert all(f"| `{name}" in DOCS["command-line.md"] for name in cli.COMMANDS)
    fates = [fate for fate in (*Waiting, *Reason, *State) if fate is not Reason.OWN]
    assert all(f"`{fate.outcome}`" in DOCS["command-line.md"] for fate in fates)


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_file_names_in_the_docs_lead_somewhere():
    broken = []
    for page in (*ROOT.glob("README*.md"), ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")):
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("command", [None, *cli.COMMANDS])
def test_every_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        cli.main([*filter(None, [command]), "--help"])
    assert f"example:\n  claw-bridge {command or ''}" in capsys.readouterr().out
