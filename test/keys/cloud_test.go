package keys

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/vendors"
)

func TestARotationKeepsACloudsCredentialAndItsTrust(t *testing.T) {
	for _, kind := range []string{"aws", "gcp"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			var cached jose.JSONWebKeySet
			_, published := get(w.URL + token.KeysPath)
			must.Do(json.Unmarshal([]byte(published), &cached))
			var signedBy atomic.Value
			cloud := vendors.Start(t, func(jwt, _ string) error {
				signedBy.Store(signer(jwt))
				_, err := must.Get(jose.ParseSignedCompact(jwt, []jose.SignatureAlgorithm{jose.ES256})).Verify(cached)
				return err
			})
			w.Apply(`{kind: McpServer, name: tickets, gateway: default, url: "%s/mcp", credential: %s}`, w.host.URL, protojson.Format(cloud.Credentials()[kind]))
			dana := w.PersonToken("dana")
			w.firstPage(dana)

			must.Get(w.rotate(false))
			if w.firstPage(dana); cloud.Issued() != 1 {
				t.Errorf("the cloud issued %d credentials", cloud.Issued())
			}

			// The server turns the credential down, so the same route must get another.
			w.mcpStatus.Store(http.StatusUnauthorized)
			read(w.listTools(dana, listing{}))
			w.mcpStatus.Store(http.StatusOK)
			if w.firstPage(dana); signedBy.Load() != cached.Keys[1].KeyID {
				t.Errorf("the cloud's last JWT was signed by %s, not by the key that was next", signedBy.Load())
			}
		})
	}
}
