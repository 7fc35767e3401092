"""Picking the answer out of all that a model says between its tool calls."""

from bridge.hosts.host import ANSWER_LIMIT, Answer


class Words:
    """Collects a model's text, and keeps its final words and the last prose before them."""

    def __init__(self) -> None:
        self._earlier = ""
        self._pieces: list[str] = []
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def add(self, piece: str) -> None:
        """Adds the next piece of a streamed text."""
        if piece and self._size <= ANSWER_LIMIT:  # Past that the run fails, so more need not be kept.
            self._pieces.append(piece)
            self._size += len(piece)

    def add_block(self, block: str, separator: str = "\n\n") -> None:
        """Adds a text that is whole in itself."""
        if self._pieces and block and not (self._pieces[-1][-1].isspace() or block[0].isspace()):
            self.add(separator)
        self.add(block)

    def tool_call(self) -> None:
        """Notes that the text so far was not final after all."""
        if (text := "".join(self._pieces)).strip():
            self._earlier = text
        self._pieces, self._size = [], 0

    def take(self) -> Answer:
        answer = Answer("".join(self._pieces), self._earlier)
        self._earlier, self._pieces, self._size = "", [], 0
        return answer
