package mcp

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

const metadataPath = "/.well-known/oauth-protected-resource"

var serverPath = regexp.MustCompile(`^` + basePath + `[^/]+/?$`)

// challenge points a client at the metadata of the URL that it called (RFC 9728 section 5.1).
func (c *call) challenge(reason receipt.Reason) string {
	challenge := "Bearer"
	if current, err := c.gate.Current(); err == nil {
		path := basePath + url.PathEscape(c.hop.Target.Server)
		if strings.HasSuffix(c.r.URL.Path, "/") {
			path += "/"
		}
		challenge += ` resource_metadata="` + current.URL + metadataPath + path + `",`
	}
	if reason != receipt.MissingToken {
		challenge += ` error="invalid_token", error_description="` + string(reason) + `"`
	}
	return strings.TrimSuffix(challenge, ",")
}

// serveMetadata describes any server's URL, whether or not there is such a server,
// so that a stranger cannot learn their names.
func (h *handler) serveMetadata(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	if isPreflight(r) {
		answerPreflight(w, r)
		return
	}
	current, err := h.gate.Current()
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	// The challenge's URL lies under the gateway's. A client that works the URL out
	// for itself puts the gateway's own path after the well-known part.
	path := strings.TrimPrefix(r.URL.EscapedPath(), metadataPath)
	if !serverPath.MatchString(path) {
		path = strings.TrimPrefix(path, (&url.URL{Path: current.Path}).EscapedPath())
	}
	if r.Method != http.MethodGet || !serverPath.MatchString(path) {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "public, max-age=300")
	_ = json.NewEncoder(w).Encode(map[string]any{
		"resource":                 current.URL + path,
		"authorization_servers":    []string{current.URL},
		"bearer_methods_supported": []string{"header"},
	})
}
