"""Keeps keys and passwords out of a run's words, which pass through ClawChat."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

SHORTEST = 8
LONG = 16  # A value this long is no ordinary word, whatever it is made of.
FAILURE_MASK = "***"
KEY_MASK = "<private key>"

_IN_A_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_WORDS_OF_A_NAME = {"PASS", "DSN", "WEBHOOK"}
_ENDINGS_OF_A_NAME = ("KEY", "TOKEN", "SECRET", "PASSWORD", "PASS")
_ADDRESS_WITH_PASSWORD = re.compile(r"[\w+.:-]+://[^\s:/@]*:([^\s/]+)@")
_REFERENCE = re.compile(r"\$\{[^}]*\}|\$[A-Z_][A-Z0-9_]*|\$\(.*\)")
_ONE_WORD = re.compile(r"[A-Za-z0-9_+/=.-]+")

_ARMOUR = re.compile(r"-----(BEGIN|END) ([A-Z0-9 ]{1,40})-----")
# JSON writes a line break as `\n` and may write a slash as `\/`. A plus that begins a line is a diff's.
_ENCODED_LINE = re.compile(r"(?m)(?<!\\)(?!^\+)(?:[A-Za-z0-9+/]|\\/){40,}={0,2}")
_SHORT_LAST_LINE = re.compile(r"(?m)(?<!\\)(?!^\+)(?:[A-Za-z0-9+/]|\\/){2,39}={0,2}")
_NOT_WORDS = re.compile(r"(?:\\[nr]|[^A-Za-z])*")
LONGEST_GAP = 160  # Between two lines there may be a file's name, and before the first a cipher's.


class Secret(NamedTuple):
    """What is known of a value. One that could pass for an ordinary word is masked only in a failure notice."""

    name: str
    is_distinctive: bool = True


def secrets_in(variables: Mapping[str, str | None]) -> dict[str, Secret]:
    """Returns the secrets by their values. The agent can write a `.env`, so an odd name is not shown."""
    secrets: dict[str, Secret] = {}
    for name, given in variables.items():
        value = (given or "").strip()
        shown = name if re.fullmatch(r"\w{1,64}", name, re.ASCII) else "SECRET"
        address = _ADDRESS_WITH_PASSWORD.match(value)
        if _REFERENCE.fullmatch(address[1] if address else value):
            continue
        if address and len(address[1]) >= SHORTEST:
            add(secrets, {address[1]: Secret(shown, _is_distinctive(address[1], is_password=True))})
        if _names_a_secret(name) and len(value) >= SHORTEST:
            is_password = name.upper().endswith(_ENDINGS_OF_A_NAME)
            add(secrets, {value: Secret(shown, _is_distinctive(value, is_password=is_password))})
    return secrets


def add(secrets: dict[str, Secret], more: Mapping[str, Secret]) -> None:
    """Adds secrets. A value that has two names is masked wherever either would have it masked."""
    for value, secret in more.items():
        if secret.is_distinctive or value not in secrets:
            secrets[value] = secret


def _names_a_secret(name: str) -> bool:
    words = re.split(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])", name)
    return bool(_IN_A_NAME.search(name)) or any(word.upper() in _WORDS_OF_A_NAME for word in words)


def _is_distinctive(value: str, *, is_password: bool) -> bool:
    is_mixed = any(map(str.isalpha, value)) and any(map(str.isdigit, value))
    return len(value) >= LONG or (is_password and is_mixed)


def masked(text: str, secrets: Mapping[str, Secret], *, in_question: bool = False) -> str:
    """Puts `<$NAME>` in place of each distinctive secret.

    In a question only a secret that is one plain word is masked, so that no mask can hide a command.
    """
    wanted = [value for value, secret in secrets.items() if secret.is_distinctive]
    if in_question:
        wanted = [value for value in wanted if _ONE_WORD.fullmatch(value)]
    if not wanted:
        return text
    pattern = "|".join(map(re.escape, sorted(wanted, key=len, reverse=True)))
    return re.sub(pattern, lambda found: f"<${secrets[found[0]].name}>", text)


def masked_failure(text: str, secrets: Iterable[str]) -> str:
    """Masks every secret. The text may be the end of a longer one, so a secret's tail at its start is masked too."""
    longest_first = sorted(secrets, key=len, reverse=True)
    for secret in longest_first:
        text = text.replace(secret, FAILURE_MASK)
    for secret in longest_first:
        tails = (secret[start:] for start in range(1, len(secret) - SHORTEST + 1))
        if tail := next(filter(text.startswith, tails), None):
            return FAILURE_MASK + text[len(tail) :]
    return text


# Private keys


def without_keys(text: str) -> str:
    """Masks the encoded lines of each private key. Lines with no words between them share one mask."""
    pieces: list[str] = []
    position = 0
    for start, end in _key_lines(text):
        gap = text[position:start]
        if not (pieces and _NOT_WORDS.fullmatch(gap)):
            pieces += [gap, KEY_MASK]
        position = end
    return "".join([*pieces, text[position:]])


def has_key(text: str) -> bool:
    return any(_key_lines(text))


def _key_lines(text: str) -> Iterator[tuple[int, int]]:
    """Yields where each encoded line stands that follows a key's first line, or leads up to its last."""
    if "PRIVATE KEY" not in text:
        return
    armours = list(_ARMOUR.finditer(text))
    for before, after in zip([None, *armours], [*armours, None], strict=True):
        start = before.end() if before else 0
        end = after.start() if after else len(text)
        opens = bool(before and before[1] == "BEGIN" and "PRIVATE KEY" in before[2])
        closes = bool(after and after[1] == "END" and "PRIVATE KEY" in after[2])
        for block in _blocks(text, start, end) if opens or closes else ():
            is_first = opens and block[0][0] - start <= LONGEST_GAP
            is_last = closes and end - block[-1][1] <= LONGEST_GAP
            if is_first or is_last:
                yield from block
                yield from _short_last_line(text, block[-1][1], end, is_closed=is_last)


def _blocks(text: str, start: int, end: int) -> list[list[tuple[int, int]]]:
    """Returns the encoded lines, in groups that stand close together. A checksum has only one letter case."""
    blocks: list[list[tuple[int, int]]] = []
    for line in _ENCODED_LINE.finditer(text, start, end):
        if blocks and line.start() - blocks[-1][-1][1] <= LONGEST_GAP:
            if not re.fullmatch("[0-9a-f]+", line[0]):
                blocks[-1].append(line.span())
        elif not (line[0].islower() or line[0].isdigit()):
            blocks.append([line.span()])
    return blocks


def _short_last_line(text: str, start: int, end: int, *, is_closed: bool) -> Iterator[tuple[int, int]]:
    """Yields what is left of a key after its full lines. Unless the END line follows, only padding marks it."""
    for line in _SHORT_LAST_LINE.finditer(text, start, min(end, start + LONGEST_GAP)):
        is_at_the_end = is_closed and _NOT_WORDS.fullmatch(text, line.end(), end)
        encoded = line[0].replace("\\", "")
        if not encoded.isdigit() and (is_at_the_end or (len(encoded) % 4 == 0 and encoded.endswith("="))):
            yield line.span()
            return
