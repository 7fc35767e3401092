"""A model's text, from when it is streamed until it is known to be prose or an answer."""

from collections.abc import Collection

from bridge.agents.events import ANSWER_LIMIT, Active, Listener, ProseWithdrawn, ProseWritten


class Words:
    """Collects a model's text as it is streamed, and reports it once it is known to be prose or an answer."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._pieces: list[tuple[str, str]] = []  # each with the id of its message, if it has one
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def add(self, piece: str, message_id: str = "") -> None:
        """Adds the next piece of a streamed text."""
        self._listener.hear(Active())
        if piece and self._size <= ANSWER_LIMIT:  # Past that the run fails, so more need not be kept.
            self._pieces.append((piece, message_id))
            self._size += len(piece)

    def add_block(self, block: str, separator: str = "\n\n", message_id: str = "") -> None:
        """Adds a text that is whole in itself."""
        is_joined = self._pieces and block and not (self._pieces[-1][0][-1].isspace() or block[0].isspace())
        self.add(separator + block if is_joined else block, message_id)

    def withdraw(self, message_ids: Collection[str]) -> None:
        """Drops the words of messages that the CLI has taken back."""
        self._pieces = [it for it in self._pieces if it[1] not in message_ids]
        self._listener.hear(ProseWithdrawn(message_ids))

    def tool_call(self) -> None:
        """Notes that the text so far was not final after all."""
        message_ids = {message_id for _, message_id in self._pieces}
        if (text := self.take()).strip():
            self._listener.hear(ProseWritten(text, message_ids))

    def take(self) -> str:
        pieces = self._pieces
        self._pieces = []
        self._size = 0
        return "".join(piece for piece, _ in pieces)
