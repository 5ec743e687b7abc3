package waybill

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/waybill-gateway/waybill/internal/textfile"
)

// renewalMargin is how long before its expiry a token is replaced, unless that is
// more than half its life.
const renewalMargin = 30 * time.Second

// A JWTSource returns a JWT from an identity provider. It is called for every exchange.
type JWTSource func(context.Context) (string, error)

// JWTFile returns a source that reads a file each time, so that it may be rotated.
func JWTFile(path string) JWTSource {
	return func(context.Context) (string, error) {
		text, err := textfile.Read(path)
		jwt := strings.TrimSpace(string(text))
		if err == nil && jwt == "" {
			err = fmt.Errorf("%s is empty", path)
		}
		return jwt, err
	}
}

// read refuses an empty JWT, which would turn a grant into another kind.
func (s JWTSource) read(ctx context.Context) (string, error) {
	if s == nil {
		return "", nil
	}
	jwt, err := s(ctx)
	if err == nil && jwt == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return "", fmt.Errorf("waybill: get a JWT: %w", err)
	}
	return jwt, nil
}

// A TokenSource gets a gateway token on first use, and again when it expires. It
// is safe for concurrent use.
type TokenSource struct {
	gateway        TokenClient
	subject, agent JWTSource

	// turn is held for an exchange. Unlike a mutex, it lets a waiter leave when its context ends.
	turn *semaphore.Weighted
	held atomic.Pointer[heldToken]
}

type heldToken struct {
	text    string
	renewAt time.Time
}

// Source returns the tokens of a caller that begins chains: a person, an agent, or
// a person with an agent acting. Either may be nil. Each new token is a new chain.
func (c TokenClient) Source(person, agent JWTSource) *TokenSource {
	return &TokenSource{gateway: c, subject: person, agent: agent, turn: semaphore.NewWeighted(1)}
}

// Token returns a gateway token.
func (s *TokenSource) Token(ctx context.Context) (string, error) {
	token, err := s.current(ctx)
	if err != nil {
		return "", err
	}
	return token.text, nil
}

// Client returns an HTTP client that presents the source's tokens to the gateway,
// and to nothing else.
func (s *TokenSource) Client() *http.Client {
	return s.gateway.presenting(func(context.Context) *TokenSource { return s })
}

// current returns the token that is held, renewed if it is due. A nil source is that
// of an invocation with no subject token.
func (s *TokenSource) current(ctx context.Context) (*heldToken, error) {
	if s == nil {
		return nil, ErrNotDelegated
	}
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.turn.Release(1)
	if held := s.held.Load(); held != nil && time.Now().Before(held.renewAt) {
		return held, nil
	}
	ctx, cancel := context.WithTimeout(ctx, gatewayTimeout)
	defer cancel()
	subject, subjectErr := s.subject.read(ctx)
	agent, agentErr := s.agent.read(ctx)
	if err := errors.Join(subjectErr, agentErr); err != nil {
		return nil, err
	}
	token, err := s.gateway.Exchange(ctx, Grant{SubjectToken: subject, Assertion: agent})
	if err != nil {
		return nil, err
	}
	held := &heldToken{token.AccessToken, token.Expiry.Add(-min(renewalMargin, time.Until(token.Expiry)/2))}
	s.held.Store(held)
	return held, nil
}
