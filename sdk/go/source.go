package waybill

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/waybill-gateway/waybill/internal/textfile"
)

// renewalMargin is how long before its expiry a token is replaced.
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

	// turn covers token. Unlike a mutex, it lets a waiter leave when its context ends.
	turn *semaphore.Weighted
	// token is a pointer so that printing a source cannot show it.
	token *Token
}

// Source returns the tokens of a caller that begins chains: a person, an agent, or
// a person with an agent acting. Either may be nil. Each new token is a new chain.
func (c TokenClient) Source(person, agent JWTSource) *TokenSource {
	return &TokenSource{gateway: c, subject: person, agent: agent, turn: semaphore.NewWeighted(1)}
}

// Token returns a gateway token.
func (s *TokenSource) Token(ctx context.Context) (string, error) { return s.tokenAfter(ctx, "") }

// Client returns an HTTP client that presents the source's tokens to the gateway,
// and to nothing else.
func (s *TokenSource) Client() *http.Client {
	return s.gateway.presenting(func(context.Context) *TokenSource { return s })
}

// tokenAfter returns a token other than one that the gateway has rejected.
func (s *TokenSource) tokenAfter(ctx context.Context, rejected string) (string, error) {
	if s == nil {
		return "", ErrNotDelegated
	}
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer s.turn.Release(1)
	if s.token == nil || s.token.AccessToken == rejected || time.Until(s.token.Expiry) < renewalMargin {
		subject, subjectErr := s.subject.read(ctx)
		agent, agentErr := s.agent.read(ctx)
		if err := errors.Join(subjectErr, agentErr); err != nil {
			return "", err
		}
		token, err := s.gateway.Exchange(ctx, Grant{SubjectToken: subject, Assertion: agent})
		if err != nil {
			return "", err
		}
		s.token = &token
	}
	return s.token.AccessToken, nil
}
