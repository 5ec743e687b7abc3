// Package waybillmcp fits the guard to a server on the MCP Go SDK.
package waybillmcp

import (
	"context"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	waybill "github.com/waybill-gateway/waybill/sdk/go"
)

const hopKey = "waybill.hop"

// NewHandler serves server over streamable HTTP behind guard. options may be nil.
//
// The SDK gives a tool the context of the request that opened its session. This
// handler puts the hop of the tool's own call there, by way of the call's TokenInfo.
func NewHandler(server *mcp.Server, guard *waybill.Guard, options *mcp.StreamableHTTPOptions) http.Handler {
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			var hop *waybill.Hop
			if extra := request.GetExtra(); extra != nil && extra.TokenInfo != nil {
				hop, _ = extra.TokenInfo.Extra[hopKey].(*waybill.Hop)
			}
			return next(waybill.WithHop(ctx, hop), method, request)
		}
	})
	// The guard has checked the expiry.
	identify := auth.RequireBearerToken(tokenInfo, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})
	identified := identify(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options))
	return guard.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The SDK sets TokenInfo only for a request with a bearer, and the guard has taken the real one.
		r.Header.Set("Authorization", "Bearer withheld")
		identified.ServeHTTP(w, r)
	}))
}

func tokenInfo(ctx context.Context, _ string, _ *http.Request) (*auth.TokenInfo, error) {
	hop, ok := waybill.HopFrom(ctx)
	if !ok {
		return nil, auth.ErrInvalidToken
	}
	return &auth.TokenInfo{UserID: hop.SessionID, Extra: map[string]any{hopKey: hop}}, nil
}
