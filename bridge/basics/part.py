"""How a part of the running bridge says which others it is handed."""

from inspect import get_annotations
from typing import dataclass_transform


@dataclass_transform(eq_default=False)
class Part:
    """Takes a subclass's annotated fields as its arguments, in order. `__post_init__` then sets up its own state.

    Real dataclasses would slow the start, and their `repr` could carry tokens and messages into the log.
    """

    def __init__(self, *handed: object) -> None:
        fields = [name for kind in type(self).__mro__[::-1] for name in get_annotations(kind)]
        for name, value in zip(fields, handed, strict=True):
            setattr(self, name, value)
        getattr(self, "__post_init__", bool)()
