"""Takes the subject token out of an A2A message."""

import json

from ._errors import GuardError
from ._wire.waybill.v1.receipt_pb import Receipt

_SENDS = ("SendMessage", "SendStreamingMessage")
_REST_ROUTES = ("/message:send", "/message:stream")


def take_subject_token(receipt: Receipt, body: bytes) -> tuple[str | None, bytes]:
    """Returns a verified request's subject token, if it has one, and its body without it."""
    if receipt.operation not in _SENDS or receipt.dispatch is None:
        return None, body
    # JSON can spell a key only as it is, or with \u escapes.
    if b"subject_token" not in body and b"\\u" not in body:
        return None, body
    try:
        request = json.loads(body)
    except ValueError:
        raise GuardError(400, "unreadable_message", "the subject token cannot be taken out") from None
    # The path says which binding this is. The body cannot, as a caller may add members to it.
    match request if receipt.dispatch.path.endswith(_REST_ROUTES) else request.get("params"):
        case {"message": {"metadata": {"subject_token": str()} as metadata}}:
            return metadata.pop("subject_token"), json.dumps(request, separators=(",", ":")).encode()
    return None, body
