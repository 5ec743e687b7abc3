package mcp_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waybill-gateway/waybill/test/rig"
)

func FuzzNoReplyListsWhatIsDenied(f *testing.F) {
	var said atomic.Value
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { answer(said.Load().(string))(w, r) }))
	f.Cleanup(upstream.Close)
	gateway := rig.New(f)
	gateway.Apply((&fixture{upstream: upstream}).server("") + "---" + policies)
	dana := gateway.PersonToken("dana")

	f.Add(`{"tools":[{"name":"private"},{"name":"public"},{"name":"\u0070rivate"}],"nextCursor":"private","cacheScope":"public"}`)
	f.Add(`{"resources":[{"uri":"note://private"},{"uri":"note://a\ud83d"}],"tasks":[{"taskId":"t"}],"supportedVersions":["1"]}`)
	f.Fuzz(func(t *testing.T, result string) {
		said.Store(result)
		caller := &fixture{T: t, url: gateway.URL + "/mcp/notes"}
		body, err := io.ReadAll(caller.open(http.MethodPost, dana, request("tools/list", "{}")).Body)
		var seen struct{ Result map[string]json.RawMessage }
		if err != nil || !json.Valid(body) {
			t.Fatalf("%s was relayed as %s: %v", result, body, err)
		}
		var entries []struct{ Name string }
		_ = json.Unmarshal(body, &seen)
		_ = json.Unmarshal(seen.Result["tools"], &entries)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name, "private") {
				t.Fatalf("%s was relayed as %s", result, body)
			}
		}
	})
}
