package mcp

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

var errForeignOrigin = receipt.Refuse(receipt.OriginNotAllowed, "the request's Origin is not the gateway's, nor one of its allowedOrigins")

// checkOrigin marks a request from a web page as foreign, or lets that page read
// the reply. The upstream is sent no Origin, so this check falls to the gateway.
func (c *call) checkOrigin() error {
	origins := c.r.Header["Origin"]
	if origins == nil {
		return nil
	}
	current, err := c.gate.Current()
	if err != nil {
		return err
	}
	origin := originOf(origins[0])
	same := func(address string) bool { return originOf(address) == origin }
	c.foreign = len(origins) > 1 || origin == "" || !same(current.URL) && !slices.ContainsFunc(current.Gateway.GetAllowedOrigins(), same)

	header := c.w.Header()
	header.Set("Vary", "Origin")
	if !c.foreign {
		header.Set("Access-Control-Allow-Origin", origins[0])
		header.Set("Access-Control-Expose-Headers", sessionHeader+", "+receipt.IDHeader+", WWW-Authenticate")
	}
	return nil
}

// originOf returns an address's origin as a browser writes it, or "" if it has none.
func originOf(address string) string {
	parsed, err := url.Parse(strings.ToLower(address))
	if err != nil || parsed.Host == "" {
		return ""
	}
	defaultPort := ":80"
	if parsed.Scheme == "https" {
		defaultPort = ":443"
	}
	return parsed.Scheme + "://" + strings.TrimSuffix(parsed.Host, defaultPort)
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

// answerPreflight allows any header, since tools choose the names of some.
func answerPreflight(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Methods", allowedMethods)
	w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.Header().Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
}
