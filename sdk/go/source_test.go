package waybill_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/test/must"
)

const mockURL = "https://gateway.example.com/edge"

// A mockGateway issues numbered tokens, and notes the bearer of each other request.
type mockGateway struct {
	lifeSeconds, issued int
	stalled             bool
	refused             string
	bearers             []string
}

func (g *mockGateway) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	switch bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); {
	case g.stalled:
		<-r.Context().Done()
		return nil, r.Context().Err()
	case r.URL.Path == "/edge/token":
		g.issued++
		_, _ = fmt.Fprintf(w, `{"access_token": "token-%d", "expires_in": %d}`, g.issued, g.lifeSeconds)
	default:
		if g.bearers = append(g.bearers, bearer); bearer != "" && bearer == g.refused {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
	return w.Result(), nil
}

func (g *mockGateway) source() *waybill.TokenSource {
	client := waybill.TokenClient{GatewayURL: mockURL + "/", HTTPClient: &http.Client{Transport: g}}
	return client.Source(nil, func(context.Context) (string, error) { return "jwt", nil })
}

func TestARefusedTokenIsReplacedEvenIfItsRequestCannotBeRepeated(t *testing.T) {
	gateway := &mockGateway{lifeSeconds: 900, refused: "token-1"}
	client := gateway.source().Client()
	for range 2 {
		streamed := io.MultiReader(strings.NewReader("{}"))
		must.Succeed(t, must.Get(client.Post(mockURL+"/mcp/tickets", "application/json", streamed)).Body.Close())
	}
	same(t, gateway.bearers, []string{"token-1", "token-2"})
}

func TestAShortLivedTokenIsKeptForHalfItsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := (&mockGateway{lifeSeconds: 20}).source()
		var tokens []string
		for _, later := range []time.Duration{0, 9 * time.Second, time.Second} {
			time.Sleep(later)
			tokens = append(tokens, must.Get(source.Token(t.Context())))
		}
		same(t, tokens, []string{"token-1", "token-1", "token-2"})
	})
}

func TestAStalledExchangeIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gateway := &mockGateway{lifeSeconds: 900, stalled: true}
		source := gateway.source()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		_, err := source.Token(ctx)
		same(t, errors.Is(err, context.DeadlineExceeded), true)
		gateway.stalled = false
		_, err = source.Token(ctx)
		same(t, err, nil)
	})
}

func TestATokenGoesOnlyToTheGateway(t *testing.T) {
	for address, sent := range map[string]bool{
		"https://GATEWAY.example.com:443/edge/mcp/x":     true,
		"https://gateway.example.com/edge":               true,
		"http://gateway.example.com/edge/x":              false,
		"https://gateway.example.com:8443/edge/x":        false,
		"https://gateway.example.com.example.net/edge/x": false,
		"https://gateway.example.com/edgeways":           false,
		"https://gateway.example.com/edge/%2e%2e/x":      false,
		"https://gateway.example.com/other/..%2Fedge/x":  false,
		"https://gateway.example.com/edge%2Fx":           false,
	} {
		gateway := &mockGateway{lifeSeconds: 900}
		must.Succeed(t, must.Get(gateway.source().Client().Get(address)).Body.Close())
		same(t, []any{address, gateway.bearers[0] != ""}, []any{address, sent})
	}
}
