"""The shape of a receipt, and the error that becomes a failed one."""

from typing import Literal, NotRequired, TypedDict, cast


class Error(TypedDict):
    """Why a request failed. Programs read the code, and the message says what to fix."""

    code: str
    message: str


class Progress(TypedDict, total=False):
    """What a request has done. A failed request may have done a part of its work."""

    chat_id: str
    message_ids: list[str]
    steps_done: list[str]


class Receipt(Progress):
    """What became of a request. docs/file-formats.md explains each status."""

    status: Literal["sent", "silent", "done", "pending_approval", "pending_answer", "failed"]
    result: NotRequired[object]
    request_id: NotRequired[str]
    error: NotRequired[Error]


def done(result: object, chat_id: str = "") -> Receipt:
    receipt = Receipt(status="done", result=result)
    if chat_id:
        receipt["chat_id"] = chat_id
    return receipt


class Failure(Exception):
    """Ends a request with a failed receipt. The message says what to fix."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.progress = Progress()

    def receipt(self) -> Receipt:
        error = Error(code=self.code, message=str(self))
        return cast(Receipt, {"status": "failed", "error": error, **self.progress})


def invalid(message: str) -> Failure:
    return Failure("invalid_request", message)
