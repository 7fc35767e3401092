"""Reading the owner's CLAW_PRESET_ARGS, and building a CLI's own arguments."""

from collections.abc import Container, Sequence
from itertools import pairwise

MODEL_FLAGS = ("--model", "-m")


def first_flag_among(arguments: Sequence[str], flags: Container[str]) -> str | None:
    return next((flag for word in arguments if (flag := word.partition("=")[0]) in flags), None)


def values_of(arguments: Sequence[str], *flags: str) -> list[str]:
    words = [part for word in arguments for part in word.split("=", 1)]
    return [value for flag, value in pairwise(words) if flag in flags]


def value_of(arguments: Sequence[str], *flags: str) -> str | None:
    return next(iter(values_of(arguments, *flags)), None)


def without(arguments: Sequence[str], *flags: str) -> tuple[str, ...]:
    """Returns the arguments without those flags and their values."""
    rest = (word for before, word in pairwise(["", *arguments]) if before not in flags)
    return tuple(word for word in rest if word.partition("=")[0] not in flags)


def flag_with(flag: str, value: str | None) -> list[str]:
    return [flag, value] if value else []
