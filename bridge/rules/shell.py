"""Reads a command line, but only if it is so plain that every shell reads it the same way.

The parser alone can be made to hide a command, so its tree is checked against a short list of what may be in it.
Whatever is not on that list makes the whole line unreadable.
"""

import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

LONGEST = 10_000
MESSAGE = "MESSAGE"  # This stands for a commit message that is given as a here-document.

_PARSER = Parser(Language(tree_sitter_bash.language()))
_JOINS = {"program", "list", "pipeline", "redirected_statement"}
_OPERATORS = {"&&", "||", "|", ";"}
_UNSAFE = re.compile(r"[^\S \t\n]|[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff]|\\\s")
# A word is made of these pieces. `~` and `^` pass only as in HEAD~1, and zsh expands a leading `=`.
_BARE = r"[\w@%+=:,./-]|(?<=[A-Za-z0-9])[~^]"
_WORD = re.compile(rf"""(?!=)(?:{_BARE}|\$\?|'[^']*'|"(?:[^"$`\\]|\$\?|\$(?=")|\\[^$`])*")+""")
_REDIRECTION = re.compile(r"[12]?>&[12]|[12]?> ?/dev/null|< ?(?P<input>\w[\w./-]*)")
_HERE_DOCUMENT = re.compile(r""""\$\(cat <<'(\w+)'\n((?!\1)(?:(?!\n\1)[^\\])*)\n\1\n[ \t]*\)\"""")
_PLAIN_BRACKETS = re.compile(r"""\([^()'"`#\n]*\)""")


class NotPlain(Exception):
    """The line has something in it that is not on the list."""


class ShellCommand(NamedTuple):
    """One program with its arguments, as the shell would pass them. `$?` is left as it is."""

    words: list[str]
    is_piped: bool = False  # It runs in a shell of its own, so a `cd` may have no effect.


class ShellLine(NamedTuple):
    """All that a line would run, in order."""

    commands: list[ShellCommand]
    inputs: list[str]  # the files that it reads with `<`
    is_chain: bool  # Each step runs only if those before it have worked.


def read(text: str) -> ShellLine | None:
    """Returns what a line would run, or None if that is not certain."""
    if len(text) > LONGEST or _UNSAFE.search(text):
        return None
    try:
        source, message_at = _without_here_document(text.strip())
        return _line(source.encode(), message_at)
    except (NotPlain, RecursionError):
        return None


def _without_here_document(text: str) -> tuple[str, int | None]:
    """Puts a plain word in place of `"$(cat <<'EOF' …)"`, and returns the byte at which that word starts."""
    if not (found := _HERE_DOCUMENT.search(text)):
        return text, None
    before = text[: found.start()]
    after = text[found.end() :]
    # The bash of macOS counts brackets and quotes inside a here-document, and so may end it too early or too late.
    may_end_early = re.search(r"[()]", _PLAIN_BRACKETS.sub("", found[2])) and re.search(r'[$`"]', found[2])
    if may_end_early or (")" in after and re.search(r"""['"`(#]""", found[2])):
        raise NotPlain
    return f"{before}'{MESSAGE}'{after}", len(before.encode())


def _line(source: bytes, message_at: int | None) -> ShellLine:
    root = _PARSER.parse(source).root_node
    if root.has_error or not (parts := list(_parts(root))):
        raise NotPlain
    if (parts[0].start_byte, parts[-1].end_byte) != (0, len(source)):
        raise NotPlain
    is_chain = not any(part.type in ("||", ";") for part in parts)
    for left, right in pairwise(parts):
        gap = source[left.end_byte : right.start_byte]
        starts_anew = right.type == "command" and left.type not in _OPERATORS
        is_apart = left.type in _OPERATORS or right.type in _OPERATORS or gap
        breaks_wrongly = left.type not in _OPERATORS and (b"\n" in gap) != starts_anew
        if gap.strip(b" \t\n") or not is_apart or breaks_wrongly:
            raise NotPlain
        is_chain &= not starts_anew

    commands: list[ShellCommand] = []
    inputs: list[str] = []
    is_piped = any(part.type == "|" for part in parts)
    for number, part in enumerate(parts):
        if part.type == "command":
            around = [it.type for it in parts[max(0, number - 1) : number + 2]]
            in_pipe = is_piped and ("|" in around or "file_redirect" in around)
            commands.append(ShellCommand(_words(part, source), in_pipe))
            if message_at in (starts := [it.start_byte for it in part.children]):
                _require_message(commands[-1].words, starts.index(message_at))
                message_at = None
        elif part.type == "file_redirect":
            found = _REDIRECTION.fullmatch(source[part.start_byte : part.end_byte].decode())
            if not (found and number and parts[number - 1].type not in _OPERATORS):
                raise NotPlain
            inputs += filter(None, [found["input"]])
    if message_at is not None or not commands:
        raise NotPlain
    return ShellLine(commands, inputs, is_chain)


def _parts(node: Node) -> Iterator[Node]:
    """Yields the commands, redirections and operators, in the order in which they stand."""
    if node.type in _JOINS:
        for child in node.children:
            yield from _parts(child)
    elif node.type in _OPERATORS or node.type in ("command", "file_redirect"):
        yield node
    else:
        raise NotPlain


def _words(command: Node, source: bytes) -> list[str]:
    children = command.children
    gaps = (source[left.end_byte : right.start_byte] for left, right in pairwise(children))
    if children[0].type != "command_name" or not all(gap and not gap.strip(b" \t") for gap in gaps):
        raise NotPlain
    words = [source[child.start_byte : child.end_byte].decode() for child in children]
    if not all(map(_WORD.fullmatch, words)):
        raise NotPlain
    return [shlex.split(word)[0] for word in words]


def _require_message(words: list[str], at: int) -> None:
    """Checks that the here-document is a commit's message, since nothing is known of its text."""
    is_commit = words[:2] == ["git", "commit"] or (words[:2] == ["git", "-C"] and words[3:4] == ["commit"])
    if not (is_commit and words[at] == MESSAGE and re.fullmatch(r"-[aq]*m|--message", words[at - 1])):
        raise NotPlain
