"""The shell's variables that a service keeps. It starts with none, and its unit is no place for a secret."""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator

from bridge.basics.untrusted import json_object, text_in
from bridge.config import settings
from bridge.config.home import Home
from bridge.store import files

# These say how the machine is set up. They are no secret, unless an address has a password in it.
MACHINE = (
    *("(?i:(?:https?|all|no)_proxy)", "SSL_CERT_(?:FILE|DIR)", "(?:REQUESTS|CURL)_CA_BUNDLE"),
    *("NODE_(?:EXTRA_CA_CERTS|USE_SYSTEM_CA|USE_ENV_PROXY)", "XDG_[A-Z]+_HOME"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME"),
    *("TZ", "LANG", "LANGUAGE", "LC_[A-Z]+"),
)
# Any CLI may be set to use one of these providers.
PROVIDERS = (
    "(?:AWS|AZURE|CLOUDSDK|CLOUD_ML|GCLOUD|VERTEX|CLOUDFLARE|OLLAMA|LITELLM)_.*",
    "(?:OPENROUTER|DEEPSEEK|DASHSCOPE|QWEN|MOONSHOT|KIMI|ZHIPU|ZAI|MINIMAX)_.*",
    "(?:MISTRAL|GROQ|XAI|TOGETHER|FIREWORKS|CEREBRAS|COHERE|PERPLEXITY|DEEPINFRA|HF)_.*",
)


def of_this_shell() -> dict[str, str]:
    """Returns what a service must keep: its PATH, our settings, and all that sets up or logs in any of the CLIs."""
    from bridge.agents import clis

    known = [clis.named(name) for name in settings.PRESETS]
    named = (re.escape(name) for cli in known for name in cli.variables_it_names())
    theirs = (pattern for cli in known for pattern in cli.variables)
    wanted = "|".join([*settings.TABLE, *MACHINE, *PROVIDERS, *named, *theirs])
    folders = [os.path.abspath(folder) for folder in os.get_exec_path() if folder]
    path = os.pathsep.join(dict.fromkeys([*folders, "/usr/bin", "/bin"]))
    kept = {name: value for name, value in sorted(os.environ.items()) if re.fullmatch(wanted, name)}
    return kept | {"PATH": path}


def for_anyone_to_read() -> dict[str, str]:
    """Returns those that may stand in the unit. A command or its arguments could hold a key."""
    plain = "|".join(["PATH", *MACHINE, *(it for it in settings.TABLE if not it.endswith(("_CMD", "_ARGS")))])
    return {
        name: value
        for name, value in of_this_shell().items()
        if re.fullmatch(plain, name) and not (re.search("(?i)proxy|url", name) and "@" in value)
    }


def save(home: Home, variables: dict[str, str]) -> None:
    files.publish(home.service_variables, json.dumps(variables).encode(), home.private, 0o600)


def saved(home: Home) -> dict[str, str]:
    kept = json_object(home.service_variables.read_bytes()) if home.service_variables.exists() else {}
    return {name: text_in(value) for name, value in kept.items()}


def take_up(home: Home) -> None:
    os.environ.update(saved(home))
    time.tzset()


@contextlib.contextmanager
def as_the_service(home: Home) -> Iterator[bool]:
    """Puts the service's variables in place of this shell's, if it has any."""
    before = dict(os.environ)
    kept = saved(home)
    for name in of_this_shell() if kept else ():
        os.environ.pop(name, None)
    os.environ.update(kept)
    try:
        yield bool(kept)
    finally:
        os.environ.clear()
        os.environ.update(before)
