package codeflow

import (
	"net/url"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// ConnectionsPath is where, under a gateway's URL, people connect to its MCP servers.
const ConnectionsPath = "/connections/"

// RefreshWait is how long a controller keeps a replica waiting while it refreshes a
// person's token. After that the call is refused, and the refresh goes on.
const RefreshWait = 3 * time.Second

// ForServer returns the client of an MCP server's personal credential, without the
// Secret and HTTP that only a grant needs.
func ForServer(server *waybillv1.McpServer) *Client {
	personal := server.GetCredential().GetPersonal()
	client := &Client{
		Server: "MCP server " + server.GetName(), AuthorizationURL: personal.GetAuthorizationUrl(), TokenURL: personal.GetTokenUrl(),
		ID: personal.GetClientId(), Scopes: personal.GetScopes(), Resource: server.GetUrl(),
	}
	if personal.Resource != nil {
		client.Resource = personal.GetResource()
	}
	return client
}

// ServerRedirectURI returns where an MCP server's provider sends browsers back. Each
// server has its own, so that one cannot collect another's codes (RFC 9700 section 4.4.2).
func ServerRedirectURI(gatewayURL, server string) string {
	return gatewayURL + ConnectionsPath + url.PathEscape(server) + "/callback"
}
