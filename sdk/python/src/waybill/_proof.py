"""Proof that an entry is in the log: an RFC 6962 audit path up to a signed C2SP checkpoint."""

import base64
import hashlib

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

_HASH_BYTES = 32
_ED25519 = b"\x01"


class LogKey:
    """The log's public key, from its signed-note form `name+hash+key`."""

    def __init__(self, text: str) -> None:
        try:
            self._name, key_hash, encoded = text.strip().split("+", 2)
            key = base64.b64decode(encoded, validate=True)
            self._key = Ed25519PublicKey.from_public_bytes(key[1:])
        except ValueError:
            raise ValueError("the log's key must have the form name+hash+key") from None
        self._id = _sha256(self._name.encode() + b"\n" + key)[:4]
        if key[:1] != _ED25519 or key_hash != self._id.hex():
            raise ValueError("the log's key is not an Ed25519 key that matches its hash")

    def open(self, checkpoint: str) -> tuple[int, bytes]:
        """Returns the size and root in a checkpoint that this key signed, or raises ValueError."""
        text, _, signatures = checkpoint.rpartition("\n\n")
        try:
            self._key.verify(self._signature(signatures), f"{text}\n".encode())
        except InvalidSignature:
            raise ValueError("the signature is wrong") from None
        origin, size, root, *_ = text.split("\n")
        if origin != self._name:
            raise ValueError("the checkpoint is of another log")
        return int(size), base64.b64decode(root, validate=True)

    def _signature(self, lines: str) -> bytes:
        """Finds this key's signature. Others, such as a witness's, may stand beside it."""
        for line in lines.split("\n"):
            signer, _, encoded = line.rpartition(" ")
            if signer == f"\N{EM DASH} {self._name}":
                signature = base64.b64decode(encoded, validate=True)
                if signature.startswith(self._id):
                    return signature.removeprefix(self._id)
        raise ValueError("the log's key did not sign it")


def includes(size: int, root: bytes, index: int, leaf: bytes, path: bytes) -> bool:
    """Reports whether path leads from the leaf at index to root (RFC 9162 section 2.1.3.2)."""
    if not 0 <= index < size or len(path) % _HASH_BYTES:
        return False
    node, last = _sha256(b"\x00" + leaf), size - 1
    for start in range(0, len(path), _HASH_BYTES):
        if last == 0:
            return False
        # The last node of a level may have no sibling, and then moves up as it is.
        while index == last and index % 2 == 0:
            index, last = index // 2, last // 2
        sibling = path[start : start + _HASH_BYTES]
        node = _sha256(b"\x01" + (sibling + node if index % 2 else node + sibling))
        index, last = index // 2, last // 2
    return last == 0 and node == root


def _sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
