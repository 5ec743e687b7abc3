package waybill

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A TokenClient gets gateway tokens from a gateway's token endpoint.
type TokenClient struct {
	// GatewayURL is the gateway's base URL.
	GatewayURL string
	// BehindTLS says that a mesh encrypts the connection, so that GatewayURL may be
	// plain HTTP beyond loopback.
	BehindTLS bool
	// HTTPClient is http.DefaultClient if nil. Redirects are never followed,
	// because the request holds credentials.
	HTTPClient *http.Client
}

// A Grant is what is traded for a gateway token. It needs at least one field.
type Grant struct {
	// SubjectToken is a person's JWT, which begins a chain, or the subject token
	// that came with a message, which extends one.
	SubjectToken string
	// Assertion is the agent's own JWT. Alone, it begins a chain as that agent.
	// With a SubjectToken, it makes the agent the actor.
	Assertion string
}

// A Token is a bearer token for calls through the gateway.
type Token struct {
	AccessToken string
	Expiry      time.Time
	// ReceiptID is the receipt of the exchange.
	ReceiptID string
}

// A TokenError is a refusal by the token endpoint.
type TokenError struct {
	StatusCode int
	// Code is the OAuth error, or empty if the reply was not a token endpoint's.
	Code string
	// Description starts with the gateway's reason and says what to fix.
	Description string
	// ReceiptID is the receipt of the refusal, if it has one.
	ReceiptID string
}

func (e *TokenError) Error() string {
	if e.Code == "" {
		return fmt.Sprintf("the reply (HTTP %d) is not from a gateway's token endpoint", e.StatusCode)
	}
	return fmt.Sprintf("the gateway refused a token (%s): %s", e.Code, e.Description)
}

// Exchange trades a grant for a token. If the gateway refuses, the error is a *TokenError.
func (c TokenClient) Exchange(ctx context.Context, grant Grant) (Token, error) {
	if err := checkGateway(c.GatewayURL, c.BehindTLS); err != nil {
		return Token{}, err
	}
	endpoint := strings.TrimRight(c.GatewayURL, "/") + "/token"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(grant.form().Encode()))
	if err != nil {
		return Token{}, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	asked := time.Now()
	response, err := withoutRedirects(c.HTTPClient).Do(request)
	if err != nil {
		return Token{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return Token{}, fmt.Errorf("read the token endpoint's reply: %w", err)
	}

	var reply struct {
		AccessToken string `json:"access_token"`
		ExpiresIn   int64  `json:"expires_in"`
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}
	receiptID := response.Header.Get(receipt.IDHeader)
	if json.Unmarshal(body, &reply) != nil || response.StatusCode != http.StatusOK || reply.AccessToken == "" {
		return Token{}, &TokenError{StatusCode: response.StatusCode, Code: reply.Error, Description: reply.Description, ReceiptID: receiptID}
	}
	return Token{AccessToken: reply.AccessToken, Expiry: asked.Add(time.Duration(reply.ExpiresIn) * time.Second), ReceiptID: receiptID}, nil
}

// form returns the grant as the token endpoint takes it (RFC 8693 and RFC 7523).
func (g Grant) form() url.Values {
	form := url.Values{"grant_type": {"client_credentials"}}
	if g.SubjectToken != "" {
		form.Set("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
		form.Set("subject_token", g.SubjectToken)
		form.Set("subject_token_type", "urn:ietf:params:oauth:token-type:jwt")
	}
	if g.Assertion != "" {
		form.Set("client_assertion", g.Assertion)
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
	}
	return form
}
