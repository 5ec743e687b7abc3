"""What the SDK raises. No error holds a token."""


class WaybillError(Exception):
    """The base of every error here. Whatever raised one must not go ahead."""


class GuardError(WaybillError):
    """The guard refused a request. `code` and `status` are those in docs/guard.md."""

    def __init__(self, status: int, code: str, description: str) -> None:
        super().__init__(f"{code}: {description}")
        self.status = status
        self.code = code
        self.description = description


class DeniedError(WaybillError):
    """The gateway denied a skill, and logged that as the receipt `receipt_id`.

    `request_id` is the access request that a review waits on, if one does.
    """

    def __init__(self, reason: str, detail: str, receipt_id: str, request_id: str = "") -> None:
        super().__init__(f"{reason}{detail and ': '}{detail} (receipt {receipt_id})")
        self.reason = reason
        self.detail = detail
        self.receipt_id = receipt_id
        self.request_id = request_id


class NotApprovedError(WaybillError):
    """An access request ended without a grant. `state` is "denied", "expired" or "void"."""

    def __init__(self, state: str, request_id: str, detail: str) -> None:
        super().__init__(detail)
        self.state = state
        self.request_id = request_id


class GatewayError(WaybillError):
    """The gateway could not be reached, or would not give a token or a decision.

    `status` is the HTTP status, if it answered with an error.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
