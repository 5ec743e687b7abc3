package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/errgroup"

	"github.com/waybill-gateway/waybill/controlplane/index"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
)

// beginChains replaces the callers with so many new ones, each with its gateway token.
func (s *stage) beginChains(ctx context.Context, count int) error {
	s.tokens = make([]string, count)
	var group errgroup.Group
	group.SetLimit(connections)
	for i := range s.tokens {
		s.chains++
		name := fmt.Sprint("caller-", s.chains)
		group.Go(func() (err error) {
			assertion, err := s.issuer.Sign(map[string]any{"sub": name})
			if err == nil {
				s.tokens[i], err = s.exchange(ctx, waybill.Grant{Assertion: assertion})
			}
			return err
		})
	}
	return group.Wait()
}

func (s *stage) exchange(ctx context.Context, grant waybill.Grant) (string, error) {
	token, err := waybill.TokenClient{GatewayURL: s.gatewayURL, HTTPClient: s.client}.Exchange(ctx, grant)
	return token.AccessToken, err
}

// redeem has the agent trade a call's subject token for a gateway token.
func (s *stage) redeem(r *http.Request, body []byte) error {
	var call struct {
		Params struct {
			Message struct{ Metadata map[string]string }
		}
	}
	if err := json.Unmarshal(body, &call); err != nil {
		return err
	}
	token, err := s.exchange(r.Context(), waybill.Grant{SubjectToken: call.Params.Message.Metadata["subject_token"], Assertion: s.agentAssertion})
	s.redeemed.Store(&token)
	return err
}

// authorize has the agent ask whether a call may run a skill.
func (s *stage) authorize(r *http.Request, _ []byte) error {
	ctx, call := connect.NewClientContext(r.Context())
	call.RequestHeader().Set("Authorization", r.Header.Get("Authorization"))
	answer, err := waybillv1connect.NewDecisionServiceClient(apiclient.At(s.client, s.gatewayURL)).Authorize(ctx, &waybillv1.AuthorizeRequest{
		Receipt: r.Header.Get(receipt.ProofHeader), Skill: "close-incident", Resource: "incident/4711",
	})
	if err == nil && answer.GetOutcome() != receipt.Allow {
		return fmt.Errorf("the skill is denied: %s", answer.GetReason())
	}
	return err
}

// deepen lengthens every caller's chain until it has room for one more actor.
func (s *stage) deepen(ctx context.Context) error {
	c, err := s.dial(s.proxies[0].address)
	if err != nil {
		return err
	}
	defer c.close()
	for range maxActors - 1 {
		for caller := range s.tokens {
			if err := c.call(ctx, caller); err != nil {
				return err
			}
			s.tokens[caller] = *s.redeemed.Load()
		}
	}
	return nil
}

// startOldTasks gives each caller a task, and then logs enough other calls that
// the controller no longer holds those tasks in memory.
func (s *stage) startOldTasks(ctx context.Context) error {
	defer func(measured traffic) { s.traffic = measured }(s.traffic)
	s.traffic = ownTask(`"messageId":"` + ownID + `"`)
	if _, err := s.play(ctx, s.proxies[0], 0, callers); err != nil {
		return err
	}
	s.traffic = jsonRPC.send("plain", kilobyte)
	_, err := s.play(ctx, s.proxies[0], 0, index.MaxSegment)
	return err
}
