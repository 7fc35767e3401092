"""How a part of the running bridge says which others it is handed."""

from dataclasses import dataclass
from typing import dataclass_transform


@dataclass_transform(eq_default=False)
class Part:
    """Makes a subclass a dataclass. Its fields are what it is handed, and `__post_init__` sets up its own state.

    It gets no `repr`, which could carry tokens and messages into the log.
    """

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False)
