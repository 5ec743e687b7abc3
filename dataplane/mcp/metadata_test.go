package mcp_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestMetadataIsWhereAClientWorksOutThatItIs(t *testing.T) {
	r := rig.New(t)
	for _, path := range []string{"/edge", "/mcp", "/caf%C3%A9"} {
		r.Apply(`{kind: Gateway, name: default, url: "https://gateway.example.com%s"}`, path)
		response := must.Get(http.Get(r.URL + "/.well-known/oauth-protected-resource" + path + "/mcp/tickets"))
		var metadata struct{ Resource string }
		err := json.NewDecoder(response.Body).Decode(&metadata)
		if response.Body.Close(); metadata.Resource != "https://gateway.example.com"+path+"/mcp/tickets" {
			t.Errorf("under %s: %s, %+v, %v", path, response.Status, metadata, err)
		}
	}
}
