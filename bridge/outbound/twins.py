"""Identical replies to one turn that wait together, as when a host repeats a `send` that seemed to hang."""

import hashlib
import json

from bridge.formats.requests import Request, Send
from bridge.store.claims import Claim


class Twins:
    """Has each later copy of a reply wait for the first, which alone is carried out.

    Nothing is stored here. A restart finds the claims in their order, and so groups them as before.
    """

    def __init__(self) -> None:
        self._first: dict[bytes, Claim] = {}  # by the digest of its keys
        self._groups: dict[str, tuple[bytes, list[Claim]]] = {}  # by the first one's id

    def join(self, claim: Claim, request: Request) -> bool:
        """Returns whether the claim now waits for an earlier one. What a run writes is never taken for a copy."""
        is_reply = isinstance(request, Send) and request.target.turn and not request.is_silent
        if not is_reply or request.run_in or self.is_first(claim):
            return False
        digest = hashlib.sha256(json.dumps(vars(request), sort_keys=True).encode()).digest()
        if first := self._first.get(digest):
            self._groups[first.id][1].append(claim)
            return True
        # A crash can leave a claim whose host has had the receipt, and may now repeat it on purpose.
        if not claim.has_final_receipt:
            self._first[digest] = claim
            self._groups[claim.id] = (digest, [])
        return False

    def is_first(self, claim: Claim) -> bool:
        return claim.id in self._groups

    def release(self, first: Claim) -> list[Claim]:
        """Returns the copies that have waited for it. One that comes after this is a new message."""
        digest, copies = self._groups.pop(first.id)
        del self._first[digest]
        return copies
