package receipt

import "net/http"

// A Reason says why a call was allowed, refused or cut short.
type Reason string

// The reasons. docs/receipts.md says what each one means.
const (
	Allowed Reason = "allowed"

	MissingToken     Reason = "missing_token"
	InvalidToken     Reason = "invalid_token"
	TokenExpired     Reason = "token_expired"
	UntrustedIssuer  Reason = "untrusted_issuer"
	WrongAudience    Reason = "wrong_audience"
	ProviderMismatch Reason = "provider_mismatch"
	ChainEnded       Reason = "chain_ended"
	ChainTooDeep     Reason = "chain_too_deep"
	TokenReused      Reason = "token_reused"
	UnknownClient    Reason = "unknown_client"

	Revoked            Reason = "revoked"
	NoMatchingPolicy   Reason = "no_matching_policy"
	DeniedByPolicy     Reason = "denied_by_policy"
	ReviewRequired     Reason = "review_required"
	ConnectionRequired Reason = "connection_required"
	WrongActor         Reason = "wrong_actor"
	CardMismatch       Reason = "card_mismatch"
	WebhookNotAllowed  Reason = "webhook_not_allowed"
	OriginNotAllowed   Reason = "origin_not_allowed"
	RedirectNotAllowed Reason = "redirect_not_allowed"
	ConsentDeclined    Reason = "consent_declined"
	ProofTooLarge      Reason = "proof_too_large"

	UnknownTarget Reason = "unknown_target"
	NotOwner      Reason = "not_owner"

	MalformedRequest     Reason = "malformed_request"
	UnsupportedOperation Reason = "unsupported_operation"
	UnsupportedVersion   Reason = "unsupported_version"
	TooLarge             Reason = "too_large"
	RateLimited          Reason = "rate_limited"

	LogUnavailable      Reason = "log_unavailable"
	Overloaded          Reason = "overloaded"
	ProviderUnavailable Reason = "provider_unavailable"
	InternalError       Reason = "internal_error"

	CardUnavailable       Reason = "card_unavailable"
	CredentialUnavailable Reason = "credential_unavailable"
	UpstreamUnreachable   Reason = "upstream_unreachable"
	UpstreamRefused       Reason = "upstream_refused"
	UpstreamInvalid       Reason = "upstream_invalid"
	UpstreamLost          Reason = "upstream_lost"
	UpstreamTimeout       Reason = "upstream_timeout"
	ResultNotRecorded     Reason = "result_not_recorded"
	ReplyDropped          Reason = "reply_dropped"
	CallerLeft            Reason = "caller_left"
	StreamEnded           Reason = "stream_ended"
)

// HTTPStatus returns the status that stands for the reason. Every binding words
// its refusals from this, and a reason not listed is a denial.
func (r Reason) HTTPStatus() int {
	switch r {
	case MissingToken, InvalidToken, TokenExpired, UntrustedIssuer, WrongAudience, ProviderMismatch, ChainEnded, ChainTooDeep, TokenReused, UnknownClient:
		return http.StatusUnauthorized
	case UnknownTarget, NotOwner:
		return http.StatusNotFound
	case MalformedRequest, UnsupportedOperation, UnsupportedVersion:
		return http.StatusBadRequest
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case RateLimited:
		return http.StatusTooManyRequests
	case LogUnavailable, Overloaded, ProviderUnavailable:
		return http.StatusServiceUnavailable
	case InternalError:
		return http.StatusInternalServerError
	case CardUnavailable, CredentialUnavailable, UpstreamUnreachable, UpstreamRefused, UpstreamInvalid, UpstreamLost, ReplyDropped, CallerLeft, StreamEnded:
		return http.StatusBadGateway
	case UpstreamTimeout, ResultNotRecorded:
		return http.StatusGatewayTimeout
	default:
		return http.StatusForbidden
	}
}
