package localidp

import (
	"maps"
	"sync"
	"time"
)

// accounts are an issuer's clients and people, and what it has granted them.
type accounts struct {
	mu               sync.Mutex
	secrets          map[string]string         // by client
	people           map[string]map[string]any // claims by subject
	withholdsRefresh bool
	// tickets are codes, access tokens and refresh tokens, by their text.
	tickets map[string]*ticket
}

// A grant is one sign-in, from which a family of tickets descends.
type grant struct {
	client, subject               string
	redirectURI, challenge, nonce string
	ended                         bool
}

// A ticket's kind is the name of the parameter that carries it.
type ticket struct {
	*grant
	kind    string
	expires time.Time
	spent   bool
}

func newAccounts() accounts {
	return accounts{secrets: map[string]string{}, people: map[string]map[string]any{}, tickets: map[string]*ticket{}}
}

// AddClient registers a client, which is public if secret is empty. It must use
// PKCE, and may name any redirect URI on loopback.
func (a *accounts) AddClient(id, secret string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.secrets[id] = secret
}

// SetPerson adds or changes someone who can sign in. Their ID tokens hold claims.
func (a *accounts) SetPerson(subject string, claims map[string]any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.people[subject] = map[string]any{"sub": subject}
	maps.Copy(a.people[subject], claims)
}

// RemovePerson stops someone signing in, and ends all that they were granted.
func (a *accounts) RemovePerson(subject string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.people, subject)
	maps.DeleteFunc(a.tickets, func(_ string, t *ticket) bool { return t.subject == subject })
}

// WithholdRefreshTokens has the issuer give out none from now on.
func (a *accounts) WithholdRefreshTokens() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.withholdsRefresh = true
}

// Holder returns the person for whom an access token is good, if it is.
func (a *accounts) Holder(accessToken string) (subject string, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if t := a.live("access_token", accessToken); t != nil {
		return t.subject, true
	}
	return "", false
}

// live needs a.mu.
func (a *accounts) live(kind, text string) *ticket {
	if t := a.tickets[text]; t != nil && t.kind == kind && !t.ended && time.Now().Before(t.expires) {
		return t
	}
	return nil
}
