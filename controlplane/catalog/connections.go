package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/internal/revocation"
)

const connectionKind = "Connection"

// PersonalServer returns a gateway's McpServer that has a personal credential, and
// the value of its client's secret.
func (c *Catalog) PersonalServer(state *State, gateway, name string) (_ *waybillv1.McpServer, secret string, _ error) {
	server := state.get(serverKind, name).GetMcpServer()
	personal := server.GetCredential().GetPersonal()
	if personal == nil || server.GetGateway() != gateway {
		return nil, "", notFound(resource.Key{Kind: serverKind, Name: name})
	}
	if personal.GetClientSecret() == "" {
		return server, "", nil
	}
	value, err := c.vault.Open(state.secrets[personal.GetClientSecret()])
	return server, string(value), err
}

// ConnectionTerms stands for all that people agree to when they connect to a server:
// who issues their tokens, what those allow, and where they are sent.
func ConnectionTerms(server *waybillv1.McpServer) [32]byte {
	personal := server.GetCredential().GetPersonal()
	return receipt.HashParts("connection terms", slices.Concat([]string{
		server.GetGateway(), server.GetUrl(), server.GetUpstream().GetHost(),
		personal.GetAuthorizationUrl(), personal.GetTokenUrl(), personal.GetClientId(), personal.GetResource(),
	}, slices.Sorted(slices.Values(personal.GetScopes())))...)
}

// CheckConnecting refuses to connect a person who signed in at a policy version, if
// they, their provider or the server have been overtaken by a change since.
func (s *State) CheckConnecting(server string, person chain.Identity, provider string, since int64) error {
	for _, key := range []resource.Key{{Kind: serverKind, Name: server}, {Kind: providerKind, Name: provider}} {
		if r := s.get(key.Kind, key.Name); r == nil || resource.Version(r) > since {
			return receipt.Refuse(receipt.InvalidToken, "%v has changed since you signed in; open the link again", key)
		}
	}
	name := revocation.Name(&waybillv1.Revocation{Revoked: &waybillv1.Revocation_Principal{
		Principal: &waybillv1.Principal{Issuer: person.Issuer, Subject: person.Subject},
	}})
	if r := s.get(revocationKind, name).GetRevocation(); r != nil && (!r.GetLifted() || r.GetVersion() > since) {
		return receipt.Refuse(receipt.Revoked, "%s has been revoked", revocation.Text(r))
	}
	return nil
}

// DeleteConnection deletes the connection that a filter names, and returns the new
// policy version. That is what makes every replica drop its access token.
func (c *Catalog) DeleteConnection(ctx context.Context, author string, filter store.ConnectionFilter) (int64, error) {
	return c.change(ctx, func(before *State) (int64, error) {
		rows, err := c.reader.Connections(ctx, filter, store.ConnectionKey{}, 1)
		if err != nil {
			return 0, err
		}
		if len(rows) == 0 {
			return 0, fmt.Errorf("a connection of %q to %q %w", filter.Subject, filter.Server, ErrNotFound)
		}
		name := rows[0].Server + "/" + rows[0].Provider + "/" + rows[0].Subject
		return c.amend(ctx, author, before, only(deleted, connectionKind, name), func(tx store.Tx) error {
			return tx.DeleteConnections(ctx, filter)
		})
	})
}

// endConnections deletes those whose terms a plan changes, whose person it revokes,
// and whose person's name it could give to someone else.
func endConnections(ctx context.Context, tx store.Tx, p *plan) error {
	for _, difference := range p.differences {
		key := resource.KeyOf(difference.GetRef())
		was, is := p.before.get(key.Kind, key.Name), p.after.get(key.Kind, key.Name)
		var ended store.ConnectionFilter
		switch provider, revoked := was.GetIdentityProvider(), is.GetRevocation().GetPrincipal(); {
		case was.GetMcpServer().GetCredential().GetPersonal() != nil && ConnectionTerms(was.GetMcpServer()) != ConnectionTerms(is.GetMcpServer()):
			ended.Server = key.Name
		case provider != nil && (provider.GetIssuer() != is.GetIdentityProvider().GetIssuer() || provider.GetSubjectClaim() != is.GetIdentityProvider().GetSubjectClaim()):
			ended.Provider = key.Name
		case revoked.GetSubject() != "" && !is.GetRevocation().GetLifted():
			ended.Issuer, ended.Subject = revoked.GetIssuer(), revoked.GetSubject()
		default:
			continue
		}
		if err := tx.DeleteConnections(ctx, ended); err != nil {
			return err
		}
	}
	return nil
}
