"""The checks in docs/guard.md, in their order."""

import base64
import hashlib
import re
import zlib
from collections.abc import AsyncIterable, Iterable
from typing import Any

import jwt

from . import _proof
from ._call import Call, Evidence, expiry_of
from ._errors import GuardError
from ._gateway import Gateway, as_gateway, parse_url
from ._keys import KeyCache, Keys
from ._message import take_subject_token
from ._replay import ReplayMemory
from ._tokens import Identity, TokenSource
from ._wire.waybill.v1.log_pb import Entry
from ._wire.waybill.v1.proof_pb import Proof
from ._wire.waybill.v1.receipt_pb import Dispatch, Receipt

CARD_PATH = "/.well-known/agent-card.json"

_MAX_TOKEN_BYTES = 16 << 10
_MAX_ENTRY_BYTES = 16 << 10
_PROOF_FORM = re.compile(r"[A-Za-z0-9_-]{1,4096}")

type Headers = Iterable[tuple[str, str]]


class Guard:
    """Lets a request in only if the gateway allowed and logged that exact request.

    `audience` is the URL that the Bridge or McpServer gives for this server. An agent
    with an `identity` can carry its callers' chains on. `log_key` pins the log's key.
    """

    def __init__(
        self,
        gateway: str | Gateway,
        audience: str,
        *,
        identity: Identity | None = None,
        log_key: str | None = None,
        max_body_bytes: int = 16 << 20,
        replay_capacity: int = 1_000_000,
    ) -> None:
        self.gateway = as_gateway(gateway)
        self.audience = audience
        self.identity = identity
        self._prefix = parse_url("the audience", audience).raw_path.decode().partition("?")[0].rstrip("/")
        self._max_body_bytes = max_body_bytes
        self._keys = KeyCache(self.gateway, log_key)
        self._replays = ReplayMemory(replay_capacity, self.gateway.clock)

    def is_public(self, method: str, target: str, headers: Headers) -> bool:
        """Reports whether a request is for the agent's card, the one thing served without a check."""
        joined = _join(headers)
        return (
            method == "GET"
            and target.partition("?")[0] in (CARD_PATH, self._prefix + CARD_PATH)
            # A handler that ignores the path must find neither a call nor an MCP stream in it.
            and joined.get("content-length", "0") == "0"
            and not joined.get("transfer-encoding")
            and not joined.get("mcp-session-id")
            and "text/event-stream" not in joined.get("accept", "").lower()
        )

    async def check(
        self, method: str, target: str, headers: Headers, body: bytes | AsyncIterable[bytes]
    ) -> Call:
        """Returns the verified call, or raises GuardError. Each receipt passes once.

        `target` is the path and query as they were sent. A streamed body is read only
        after everything else has passed.
        """
        joined = _join(headers)
        scheme, _, token = joined.get("authorization", "").partition(" ")
        token = token.strip(" ")
        if scheme.lower() != "bearer" or not token:
            raise GuardError(401, "missing_token", "no bearer token; call through the gateway")
        keys, claims = await self._check_token(token)

        evidence = Evidence(token, joined.get("waybill-receipt", ""))
        receipt = _open_proof(evidence.proof, keys.log)
        _require(receipt.outcome == "allow", "denied", "the receipt is of a denial")
        _require(self.gateway.clock() < expiry_of(receipt), "receipt_expired", "the receipt has expired")
        self._check_dispatch(receipt.dispatch or Dispatch(), token, method, target, joined)

        received = await self._read(body)
        digest = "sha256:" + hashlib.sha256(received).hexdigest()
        _require(receipt.dispatch_digest == digest, "body_mismatch", "the receipt is for another body")
        self._replays.use(receipt.id, expiry_of(receipt))

        subject_token, rest = take_subject_token(receipt, received)
        tokens = None
        if subject_token and self.identity:
            tokens = TokenSource(self.gateway, agent_jwt=self.identity.jwt, subject_jwt=lambda: subject_token)
        return Call(self.gateway, receipt, evidence, session_id=claims["sub"], body=rest, tokens=tokens)

    async def _check_token(self, token: str) -> tuple[Keys, dict[str, Any]]:
        header = _header_of(token)
        keys = await self._keys.get(header.get("kid"))
        if keys is None:
            raise GuardError(500, "keys_unavailable", "the gateway's keys could not be fetched")
        key = keys.tokens.get(header.get("kid"))
        if key is None or header.get("typ") != "waybill-session+jwt":
            raise GuardError(401, "invalid_token", "not a session token from this gateway")
        try:
            claims = jwt.decode(
                token,
                key,
                algorithms=["ES256"],
                issuer=self.gateway.url,
                audience=self.audience,
                options={"require": ["sub"], "verify_exp": False, "verify_iat": False},
            )
        except jwt.PyJWTError:
            raise GuardError(
                401, "invalid_token", "the token's signature, issuer or audience is wrong"
            ) from None
        if self.gateway.clock() >= claims.get("exp", 0):
            raise GuardError(401, "token_expired", "the session token has expired")
        return keys, claims

    def _check_dispatch(
        self, sent: Dispatch, token: str, method: str, target: str, headers: dict[str, str]
    ) -> None:
        path, _, query = target.partition("?")
        # A proxy in front may have stripped the audience's path.
        stripped = path.startswith("/") and sent.path == self._prefix + path
        stripped_whole = path == "/" and sent.path == self._prefix
        session = headers.get("mcp-session-id", "")
        for holds, code, what in (
            (sent.audience == self.audience, "audience_mismatch", "server"),
            (sent.session_token_hash == _hash(token), "token_mismatch", "session token"),
            (sent.method == method, "method_mismatch", "method"),
            (sent.path == path or stripped or stripped_whole, "path_mismatch", "path"),
            (sent.query_hash == _hash(query), "query_mismatch", "query"),
            (sent.mcp_session_hash == _hash(session), "mcp_session_mismatch", "MCP session"),
        ):
            _require(holds, code, f"the receipt is for another {what}")

    async def _read(self, body: bytes | AsyncIterable[bytes]) -> bytes:
        if not isinstance(body, bytes):
            received = bytearray()
            async for chunk in body:
                received += chunk
                if len(received) > self._max_body_bytes:
                    break
            body = bytes(received)
        if len(body) > self._max_body_bytes:
            raise GuardError(413, "body_too_large", f"the body is over {self._max_body_bytes} bytes")
        return body


def _header_of(token: str) -> dict[str, Any]:
    try:
        return jwt.get_unverified_header(token) if len(token) <= _MAX_TOKEN_BYTES and token.isascii() else {}
    except jwt.PyJWTError:
        return {}


def _open_proof(header: str, key: _proof.LogKey) -> Receipt:
    _require(header != "", "missing_receipt", "no Waybill-Receipt header; call through the gateway")
    _require(
        bool(_PROOF_FORM.fullmatch(header)), "malformed_proof", "the proof is too long, or not base64url"
    )
    # The protobuf library names no one type for the errors of a malformed message.
    try:
        proof = Proof.from_binary(base64.urlsafe_b64decode(header))
        leaf = _inflate(proof.deflated_entry) if proof.deflated_entry else proof.entry
    except Exception:
        raise GuardError(403, "malformed_proof", "the proof is unreadable") from None
    try:
        size, root = key.open(proof.checkpoint)
    except ValueError:
        raise GuardError(403, "untrusted_checkpoint", "the log's key did not sign the checkpoint") from None
    try:
        entry = Entry.from_binary(leaf)
    except Exception:
        raise GuardError(403, "invalid_proof", "the proof's entry is unreadable") from None
    receipt = entry.record.value if entry.record else None
    logged = _proof.includes(size, root, entry.index, leaf, proof.path)
    if not (isinstance(receipt, Receipt) and logged):
        raise GuardError(403, "invalid_proof", "the proof does not show a receipt in the log")
    return receipt


def _inflate(deflated: bytes) -> bytes:
    inflater = zlib.decompressobj(wbits=-zlib.MAX_WBITS)
    entry = inflater.decompress(deflated, _MAX_ENTRY_BYTES + 1)
    if len(entry) > _MAX_ENTRY_BYTES or not inflater.eof:
        raise ValueError("the entry is too long, or cut short")
    return entry


def _require(holds: bool, code: str, description: str) -> None:
    if not holds:
        raise GuardError(403, code, description)


def _join(headers: Headers) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for name, value in headers:
        values.setdefault(name.lower(), []).append(value)
    return {name: ", ".join(parts) for name, parts in values.items()}


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest() if text else b""
