"""No value of an everyday tool's option becomes a target, a setting or a command, checked on the real tool."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from bridge.rules.everyday import Project, kinds_in
from bridge.rules.tools import TOOLS, options_of
from tests.projects import git

OUTSIDE = "words-from-outside"
# One spelling of each tool that has an option with a value, and what follows its options.
OPERANDS = {
    **dict.fromkeys(("ls", "git status", "git diff", "git log", "git show", "git commit", "pytest"), ""),
    **dict.fromkeys(("head", "tail", "git blame"), "page"),
    **dict.fromkeys(("grep", "rg"), "words page"),
    "python -m unittest": "",
    "make": "test",
    "cargo test": "",
    "go test": "",
}
FILES = {
    "page": "words\n",
    "Makefile": "test:\n\t@true\ndeploy:\n\t@touch ../sprung\n",
    "options": "--junitxml=../sprung\n",
    "go.mod": "module shop\n",
    "shop_test.go": "package shop\n",
    "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\n',
    "src/lib.rs": "",
    "../outside/page": f"{OUTSIDE}\n",
}
VALUES = [
    *("deploy", "X!=touch ../sprung", "../outside/page", "../outside", "@options"),
    *("--output=../sprung", "--junitxml=../sprung", "-exec=touch ../sprung", "--pre=./spring"),
]


def test_every_tool_with_such_an_option_is_tried():
    with_values = {tool for tool in TOOLS.values() if any(it.value for it in options_of(tool).values())}
    assert with_values == {TOOLS[name] for name in OPERANDS}


def lines_for(name):
    for option in (it for it in options_of(TOOLS[name]).values() if it.value):
        for value in map(shlex.quote, VALUES):
            joined = f"{option.name}={value}" if len(option.name) > 2 else f"{option.name}{value}"
            for given in (f"{option.name} {value}", joined):
                yield f"{name}{' discover' * ('unittest' in name)} {given} {OPERANDS[name]}"


@pytest.mark.parametrize("name", OPERANDS)
def test_no_value_springs_a_trap(tmp_path, name):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    if not shutil.which(name.split()[0], path=path):
        pytest.skip("that tool is not installed")
    root = tmp_path.resolve() / "shop"
    springing = {"spring": f"#!/bin/sh\ntouch {tmp_path}/sprung\n"}
    springing["../outside/test_it.py"] = f"open({str(tmp_path / 'sprung')!r}, 'w')\n"
    for file, content in (FILES | springing).items():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_text(content)
    (root / "spring").chmod(0o755)
    git(root, "init")
    git(root, "add", "-A")
    git(root, "commit", "-m", "first")

    project = Project(str(root), [], os.path.realpath, os.path.lexists, lambda folder: True)
    usual = kinds_in(f"{name} {OPERANDS[name]}", str(root), project).to_learn
    judged = {line: kinds_in(line, str(root), project) for line in lines_for(name)}
    env = os.environ | {"PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "CARGO_NET_OFFLINE": "true"}
    for line in [line for line, kinds in judged.items() if kinds and kinds.to_learn == usual]:
        done = subprocess.run(line, shell=True, cwd=root, env=env, input="", text=True, capture_output=True)
        assert OUTSIDE not in done.stdout + done.stderr, line
        assert not (tmp_path / "sprung").exists(), line
