// Package waybilla2a fits the guard and delegation to an agent on a2a-go.
package waybilla2a

import (
	"context"
	"fmt"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	waybill "github.com/waybill-gateway/waybill/sdk/go"
)

const subjectTokenKey = "subject_token"

// Declare says on a card that the agent runs the guard and, unless actor is nil,
// that it takes subject tokens in the actor's name.
func Declare(card *a2a.AgentCard, actor *waybill.Actor) {
	declare := func(uri string, params map[string]any) {
		extensions := slices.DeleteFunc(slices.Clone(card.Capabilities.Extensions), func(e a2a.AgentExtension) bool { return e.URI == uri })
		extensions = append(extensions, a2a.AgentExtension{URI: uri, Params: params})
		card.Capabilities.Extensions = extensions
	}
	declare(waybill.GuardExtension, nil)
	if actor != nil {
		identity := map[string]any{"iss": actor.Identity.Issuer, "sub": actor.Identity.Subject}
		declare(waybill.DelegationExtension, map[string]any{"actor_identity": identity})
	}
}

// NewHandler is a2asrv.NewHandler for an agent behind a guard. It refuses a call that
// did not come through one, and makes the hop's session the user that owns tasks.
//
// A message's subject token is taken out before any other interceptor, the task
// store or the executor sees it, and is kept for actor's calls in that invocation.
// actor may be nil.
func NewHandler(executor a2asrv.AgentExecutor, actor *waybill.Actor, options ...a2asrv.RequestHandlerOption) a2asrv.RequestHandler {
	first := []a2asrv.RequestHandlerOption{a2asrv.WithCallInterceptors(interceptor{actor: actor})}
	return a2asrv.NewHandler(executor, append(first, options...)...)
}

type interceptor struct {
	a2asrv.PassthroughCallInterceptor
	actor *waybill.Actor
}

func (i interceptor) Before(ctx context.Context, call *a2asrv.CallContext, request *a2asrv.Request) (context.Context, any, error) {
	var subjectToken string
	if send, ok := request.Payload.(*a2a.SendMessageRequest); ok && send != nil && send.Message != nil {
		subjectToken, _ = send.Message.Metadata[subjectTokenKey].(string)
		delete(send.Message.Metadata, subjectTokenKey)
	}
	hop, ok := waybill.HopFrom(ctx)
	if !ok {
		return ctx, nil, fmt.Errorf("%w: %w", a2a.ErrUnauthenticated, waybill.ErrNoHop)
	}
	call.User = a2asrv.NewAuthenticatedUser(hop.SessionID, nil)
	if i.actor != nil {
		ctx = i.actor.Delegate(ctx, subjectToken)
	}
	return ctx, nil, nil
}
