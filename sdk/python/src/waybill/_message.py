"""Takes the subject token out of an A2A message."""

import json

from ._wire.waybill.v1.receipt_pb import Receipt

_SENDS = ("SendMessage", "SendStreamingMessage")
_REST_ROUTES = ("/message:send", "/message:stream")
# How a JSON string that holds a JWT begins. Without one, a body need not be parsed.
_JWT_START = b'"eyJ'


def take_subject_token(receipt: Receipt, body: bytes) -> tuple[str | None, bytes]:
    """Returns a verified request's subject token, if it has one, and its body without it.

    Every other byte stays as the gateway decided on it.
    """
    if receipt.operation not in _SENDS or receipt.dispatch is None or _JWT_START not in body:
        return None, body
    # int refuses a number of thousands of digits, which JSON allows.
    request = json.loads(body, parse_int=float)
    # The path says which binding this is. The body cannot, as a caller may add members to it.
    match request if receipt.dispatch.path.endswith(_REST_ROUTES) else request.get("params"):
        case {"message": {"metadata": {"subject_token": str(token)}}}:
            return token, _without_member(body, json.dumps(token).encode())
    return None, body


def _without_member(body: bytes, value: bytes) -> bytes:
    # The token was minted for this request, so nothing else in the body can spell it.
    through_key, _, after = body.partition(value)
    before, after = through_key.rsplit(b'"', 2)[0].rstrip(), after.lstrip()
    return before + after[1:] if after.startswith(b",") else before.removesuffix(b",") + after
