// Package vendors stands in for the services that third parties' credentials come
// from. Each follows its vendor's documented protocol and refuses anything else.
package vendors

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// What the vendors know their one client by, and how long what they issue lasts.
const (
	ClientID       = "waybill client"
	ClientSecret   = "marker-client/secret"
	SecretName     = "vendor-secret"
	Role           = "arn:aws:iam::123456789012:role/waybill"
	Pool           = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/agents/providers/waybill"
	ServiceAccount = "tools@project.iam.gserviceaccount.com"
	Life           = time.Hour

	cloudPlatform = "https://www.googleapis.com/auth/cloud-platform"
)

// A Server is all of the vendors on one loopback address.
type Server struct {
	URL string

	verify func(jwt, audience string) error

	mu        sync.Mutex
	issued    int
	intercept func(http.ResponseWriter, *http.Request) bool
}

// Start returns vendors that accept the JWTs that verify does.
func Start(t testing.TB, verify func(jwt, audience string) error) *Server {
	s := &Server{verify: verify}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /oauth/token", s.clientCredentials)
	mux.HandleFunc("POST /aws/", s.assumeRole)
	mux.HandleFunc("POST /gcp/v1/token", s.exchange)
	mux.HandleFunc("POST /gcp/v1/projects/-/serviceAccounts/"+ServiceAccount+":generateAccessToken", s.impersonate)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		s.mu.Lock()
		intercept := s.intercept
		s.mu.Unlock()
		if intercept == nil || !intercept(w, r) {
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Credentials returns one credential of each kind that these vendors issue, by name.
func (s *Server) Credentials() map[string]*waybillv1.Credential {
	gcp := func(account *string) *waybillv1.Credential {
		return &waybillv1.Credential{Source: &waybillv1.Credential_Gcp{Gcp: &waybillv1.GcpCredential{
			Audience: Pool, ServiceAccount: account, StsUrl: new(s.URL + "/gcp/v1/token"), IamUrl: new(s.URL + "/gcp"),
		}}}
	}
	return map[string]*waybillv1.Credential{
		"oauth": {Source: &waybillv1.Credential_Oauth{Oauth: &waybillv1.OAuthCredential{
			TokenUrl: s.URL + "/oauth/token", ClientId: ClientID, ClientSecret: SecretName,
			Scopes: []string{"read", "write"}, Resource: "https://tools.example/mcp",
		}}},
		"aws": {Source: &waybillv1.Credential_Aws{Aws: &waybillv1.AwsCredential{
			RoleArn: Role, Region: "eu-west-1", Service: "bedrock-agentcore", StsUrl: new(s.URL + "/aws/"),
		}}},
		"gcp":         gcp(nil),
		"gcp-account": gcp(new(ServiceAccount)),
	}
}

// Intercept shows each request, its form parsed, to a function that reports
// whether it answered in the vendor's place.
func (s *Server) Intercept(intercept func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// Issued returns how many credentials have been handed out.
func (s *Server) Issued() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.issued
}

// Token returns the nth credential: an access token, or AWS's session token.
func Token(n int) string {
	return fmt.Sprintf("marker-vendor-token-%04d", n)
}

func (s *Server) next() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.issued++
	return Token(s.issued)
}

type object = map[string]any

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func has(r *http.Request, form map[string]string) bool {
	for name, value := range form {
		if r.PostForm.Get(name) != value {
			return false
		}
	}
	return true
}

// clientCredentials follows RFC 6749 sections 2.3.1 and 4.4, and RFC 8707.
func (s *Server) clientCredentials(w http.ResponseWriter, r *http.Request) {
	id, secret, _ := r.BasicAuth()
	switch {
	case id != url.QueryEscape(ClientID) || secret != url.QueryEscape(ClientSecret):
		reply(w, http.StatusUnauthorized, object{"error": "invalid_client"})
	case !has(r, map[string]string{"grant_type": "client_credentials", "scope": "read write", "resource": "https://tools.example/mcp"}):
		reply(w, http.StatusBadRequest, object{"error": "invalid_request"})
	default:
		reply(w, http.StatusOK, object{"access_token": s.next(), "token_type": "bearer", "expires_in": Life.Seconds()})
	}
}

// exchange follows sts.googleapis.com's v1 token method.
func (s *Server) exchange(w http.ResponseWriter, r *http.Request) {
	switch {
	case !has(r, map[string]string{
		"grant_type":           "urn:ietf:params:oauth:grant-type:token-exchange",
		"requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
		"subject_token_type":   "urn:ietf:params:oauth:token-type:jwt",
		"audience":             Pool,
		"scope":                cloudPlatform,
	}):
		reply(w, http.StatusBadRequest, object{"error": "invalid_request"})
	case s.verify(r.PostForm.Get("subject_token"), "https:"+Pool) != nil:
		reply(w, http.StatusBadRequest, object{"error": "invalid_grant"})
	default:
		token := federatedToken
		if !strings.Contains(r.Header.Get("X-Goog-Api-Client"), "sa-impersonation/true") {
			token = s.next()
		}
		reply(w, http.StatusOK, object{
			"access_token": token, "token_type": "Bearer", "expires_in": Life.Seconds(),
			"issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
		})
	}
}

// federatedToken is good only for impersonation, and is not counted.
const federatedToken = "marker-federated-token"

// impersonate follows iamcredentials.googleapis.com's generateAccessToken.
func (s *Server) impersonate(w http.ResponseWriter, r *http.Request) {
	var request struct{ Scope []string }
	if json.NewDecoder(r.Body).Decode(&request) != nil || !slices.Equal(request.Scope, []string{cloudPlatform}) ||
		r.Header.Get("Authorization") != "Bearer "+federatedToken {
		reply(w, http.StatusForbidden, object{"error": object{"code": http.StatusForbidden, "status": "PERMISSION_DENIED"}})
		return
	}
	reply(w, http.StatusOK, object{"accessToken": s.next(), "expireTime": time.Now().Add(Life).Format(time.RFC3339)})
}
