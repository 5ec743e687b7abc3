package identity

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	maxTokenBytes = 16 << 10
	maxClaimDepth = 32
	// leeway allows for an issuer's clock differing from ours.
	leeway = 30 * time.Second
	// maxExactFloat is where float64 stops holding every whole number.
	maxExactFloat = 1 << 53
)

// algorithms are all asymmetric, so a public key can never serve as a secret.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512,
	jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512,
	jose.EdDSA,
}

// Algorithms returns those with which a provider's JWT may be signed.
func Algorithms() []jose.SignatureAlgorithm { return slices.Clone(algorithms) }

// A token is a parsed JWT. Nothing in it is trusted until a key has verified it.
type token struct {
	signed *jose.JSONWebSignature
	header jose.Header
	claims map[string]any
	digest [sha256.Size]byte
}

// parseToken drops its libraries' errors, which may quote the token.
func parseToken(jwt string) (*token, error) {
	if len(jwt) > maxTokenBytes {
		return nil, invalid("the JWT is over the limit of %d bytes; have its issuer send fewer groups or claims", maxTokenBytes)
	}
	signed, err := jose.ParseSignedCompact(jwt, algorithms)
	if _, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
		return nil, invalid("the JWT's alg must be one of %s", algorithms)
	}
	if err != nil {
		return nil, invalid("the token is not a signed JWT; an opaque or encrypted token cannot be checked")
	}
	t := &token{signed: signed, header: signed.Signatures[0].Protected, digest: sha256.Sum256([]byte(jwt))}

	if strings.HasPrefix(t.kind(), "waybill-") {
		return nil, invalid("this is one of Waybill's own tokens, where a JWT from an identity provider is needed")
	}
	// go-jose honours b64, even outside crit, and so would take a signature over other
	// content for a JWT's (RFC 7797 section 7).
	if t.header.ExtraHeaders["crit"] != nil || t.header.ExtraHeaders["b64"] != nil {
		return nil, invalid("the JWT's header has crit or b64, and Waybill supports no extension of JWS")
	}
	if t.claims = decodeClaims(signed.UnsafePayloadWithoutVerification()); t.claims == nil {
		return nil, invalid("the JWT's claims must be a JSON object with no repeated key, at most %d deep", maxClaimDepth)
	}
	return t, nil
}

// kind returns typ. It is a media type, so its case and prefix may vary (RFC 7515 section 4.1.9).
func (t *token) kind() string {
	kind, _ := t.header.ExtraHeaders[jose.HeaderType].(string)
	return strings.TrimPrefix(strings.ToLower(kind), "application/")
}

// checkSVID applies section 2 of the JWT-SVID standard.
func (t *token) checkSVID() error {
	if kind := t.kind(); t.header.Algorithm == string(jose.EdDSA) || kind != "" && kind != "jwt" && kind != "jose" {
		return invalid("a JWT-SVID is signed with RS, PS or ES, and any typ that it has is JWT or JOSE")
	}
	return nil
}

func invalid(format string, args ...any) *receipt.Refusal {
	return receipt.Refuse(receipt.InvalidToken, format, args...)
}

// decodeClaims returns nil unless payload is a JSON object that reads only one way.
func decodeClaims(payload []byte) map[string]any {
	var claims map[string]any
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber()
	if !jsontext.Value(payload).IsValid() || decoder.Decode(&claims) != nil {
		return nil
	}
	if _, ok := portable(claims, maxClaimDepth); !ok {
		return nil
	}
	return claims
}

// portable rewrites a decoded value, in place, so that JSON and protobuf's Struct
// both carry it unchanged. A number too large for that becomes its own text, since
// rounding could turn one id into another. It fails on a value nested too deep.
func portable(value any, depth int) (any, bool) {
	ok := depth >= 0
	switch value := value.(type) {
	case json.Number:
		if number, err := value.Float64(); err == nil && math.Abs(number) < maxExactFloat {
			return number, ok
		}
		return value.String(), ok
	case []any:
		for i := 0; ok && i < len(value); i++ {
			value[i], ok = portable(value[i], depth-1)
		}
	case map[string]any:
		for key := range value {
			if value[key], ok = portable(value[key], depth-1); !ok {
				break
			}
		}
	}
	return value, ok
}

// checkUsable applies the rules that hold whichever provider a token is from.
func (t *token) checkUsable(now time.Time) error {
	expires, ok := t.time("exp")
	if !ok {
		return invalid("the JWT needs an exp, in seconds since 1970")
	}
	if !now.Add(-leeway).Before(expires) {
		return receipt.Refuse(receipt.TokenExpired, "the JWT expired at %s", expires.Format(time.RFC3339))
	}
	for _, name := range []string{"nbf", "iat"} {
		if start, ok := t.time(name); t.claims[name] != nil && (!ok || start.After(now.Add(leeway))) {
			return invalid("the JWT's %s is not a time before %s; check the issuer's clock", name, now.UTC().Format(time.RFC3339))
		}
	}
	if _, present := t.claims["act"]; present {
		return invalid("the JWT has an act claim, and to drop that actor would widen access; send the subject's own JWT")
	}
	// RFC 8417: a logout token has an ID token's issuer, audience and subject.
	if _, isEvent := t.claims["events"].(map[string]any); isEvent {
		return invalid("the JWT has an events claim, so it tells of its subject and is not that subject's credential")
	}
	// RFC 7800: its issuer meant it to be useless to anyone who lacks a key.
	if _, present := t.claims["cnf"]; present {
		return invalid("the JWT has a cnf claim, which binds it to a key that Waybill does not check; send a bearer JWT")
	}
	return nil
}

func (t *token) time(claim string) (time.Time, bool) {
	seconds, ok := t.claims[claim].(float64)
	return time.Unix(int64(seconds), 0).UTC(), ok
}

// isFor reports whether `aud`, a string or a list, holds one of audiences exactly.
func (t *token) isFor(audiences []string) bool {
	return slices.ContainsFunc(stringList(t.claims["aud"]), func(audience string) bool {
		return slices.Contains(audiences, audience)
	})
}

// mayAct reads the claim of RFC 8693 section 4.4. A `sub` with no `iss` beside it
// is one of the token's own issuer.
func (t *token) mayAct(issuer string) (*chain.Identity, error) {
	claim, present := t.claims["may_act"]
	if !present {
		return nil, nil
	}
	party, _ := claim.(map[string]any)
	subject, _ := party["sub"].(string)
	if named, present := party["iss"]; present {
		issuer, _ = named.(string)
	}
	if issuer == "" || subject == "" {
		return nil, invalid("the JWT's may_act must be an object with the sub, and the iss, of an agent")
	}
	return &chain.Identity{Issuer: issuer, Subject: subject}, nil
}
