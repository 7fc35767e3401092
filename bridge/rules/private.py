"""The one list of private files. Sending, masking, checkpoints and errands all go by it.

A file is judged by its name alone, in any letter case. Whoever holds a path also judges where its links lead.
"""

import re

KEY_FILES = ("id_rsa", "id_ecdsa", "id_ed25519", ".npmrc", ".pypirc", ".netrc", ".git-credentials")
KEY_ENDINGS = (".pem", ".key", ".p12", ".pfx")
EXAMPLES = ("example", "sample", "template", "dist")


def is_private(path: str) -> bool:
    """Returns whether a file is one that holds keys or passwords. A submodule's settings count as `.git/config`."""
    *folders, name = path.casefold().split("/")
    is_gits_settings = name == "config" and ".git" in folders
    return name in KEY_FILES or name.endswith(KEY_ENDINGS) or is_env_file(name) or is_gits_settings


def is_env_file(name: str) -> bool:
    """Returns whether a file of that name holds real variables, as opposed to an example of them."""
    name = name.casefold()
    holds_variables = name == ".envrc" or name.startswith(".env.") or name.endswith(".env")
    return holds_variables and not any(part in EXAMPLES for part in re.split(r"[._-]", name))


def is_never_sent(path: str) -> bool:
    """Returns whether not even the owner's yes sends a file. That covers another agent's home too."""
    *folders, name = path.casefold().split("/")
    is_dot_env = name == ".env" or (name.startswith(".env.") and not name.endswith(EXAMPLES))
    return is_dot_env or ".claw" in (*folders, name)
