package gate

import (
	"context"

	"github.com/waybill-gateway/waybill/dataplane/credential"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// bindPersonal gives the upstream request the token of the person who began the chain.
func (p *Pass) bindPersonal(ctx context.Context) (err error) {
	d, loans := p.docket, p.route.Credential.Personal
	person := &d.party.chain.Subject
	if person.Kind != chain.Person {
		return receipt.Refuse(receipt.ConnectionRequired, "MCP server %s is called with a person's own account, and an agent began this chain", p.target.Server)
	}
	loan, _ := loans.GetIfPresent(person.Identity)
	if !loan.Good(d.snapshot.Serial, d.now) {
		if loan, err = p.borrow(ctx, person, loan); err != nil {
			return err
		}
		loans.Set(person.Identity, loan)
	}
	p.request.Header["Authorization"], p.secrets = []string{"Bearer " + loan.Token}, []string{loan.Token}
	return nil
}

func (p *Pass) borrow(ctx context.Context, person *chain.Principal, last credential.Loan) (credential.Loan, error) {
	d, server := p.docket, p.target.Server
	request := &waybillv1.BorrowTokenRequest{Server: server, Issuer: person.Issuer, Subject: person.Subject}
	if last.Rejected {
		request.RejectedHash = receipt.Hash(last.Token)
	}
	switch lent, err := p.gate.link.BorrowToken(ctx, request); {
	case err != nil:
		return credential.Loan{}, err
	case lent.GetTrouble() != "":
		return credential.Loan{}, receipt.Refuse(receipt.CredentialUnavailable, "%s", lent.GetTrouble())
	case lent.GetAccessToken() != "":
		return credential.Loan{Token: lent.GetAccessToken(), Until: d.now.Add(lent.GetLoan().AsDuration()), Serial: d.snapshot.Serial}, nil
	}
	link := d.snapshot.ConnectLink(server, person)
	refusal := receipt.Refuse(receipt.ConnectionRequired, "connect your %s account at %s and then try again", server, link)
	refusal.ConnectURL = link
	return credential.Loan{}, refusal
}

// rejectPersonal has the person's next call ask for another token than this one's.
func (p *Pass) rejectPersonal() error {
	p.route.Credential.Personal.Set(p.docket.party.chain.Subject.Identity, credential.Loan{Token: p.secrets[0], Rejected: true})
	return receipt.Refuse(receipt.UpstreamRefused, "the upstream answered 401 to the person's token; try again, which renews it or asks them to connect anew")
}

// RefuseConnection records why a person who has signed in may not connect an account to a server.
func (g *Gate) RefuseConnection(person chain.Principal, server string, why *receipt.Refusal) error {
	_, err := g.settle(func(d *docket) error {
		d.receipt.Target, d.receipt.Operation = &waybillv1.Target{AccessType: policy.AccessServer, Server: server}, receipt.Connect
		d.authenticated = true
		if err := d.admit(d.newChain(person)); err != nil {
			return err
		}
		return why
	})
	return err
}

// CreateConnection has the controller redeem a person's code and keep the tokens.
func (g *Gate) CreateConnection(ctx context.Context, request *waybillv1.CreateConnectionRequest) error {
	return g.link.CreateConnection(ctx, request)
}

// watchConnection ends a stream that was opened with a person's token once their
// connection is gone. Only a change deletes one, so it asks at each new snapshot.
func (p *Pass) watchConnection(held context.Context, end context.CancelCauseFunc) {
	person, seen := p.docket.party.chain.Subject, p.docket.snapshot
	for {
		current, replaced := p.gate.link.Snapshot()
		if current != seen {
			lent, err := p.gate.link.BorrowToken(held, &waybillv1.BorrowTokenRequest{Server: p.target.Server, Issuer: person.Issuer, Subject: person.Subject})
			if err != nil || lent.GetAccessToken() == "" && lent.GetTrouble() == "" {
				end(receipt.Refuse(receipt.StreamEnded, "the person's connection to the server has been deleted, or cannot be confirmed"))
			}
			seen = current
		}
		select {
		case <-held.Done():
			return
		case <-replaced:
		}
	}
}
