package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// An Entry is one entry of the log, decoded, with what is stored beside it.
type Entry struct {
	*waybillv1.Entry
	// Attributes are the bytes that a receipt's attributes_hash names.
	Attributes []byte
	leaf       []byte
}

// decode refuses a row that was altered or moved, so that no answer rests on one.
func (l *Ledger) decode(row store.Entry) (*Entry, error) {
	entry := &Entry{Entry: new(waybillv1.Entry), Attributes: row.Attributes, leaf: row.Leaf}
	if !l.key.wrote(row) || proto.Unmarshal(row.Leaf, entry.Entry) != nil || entry.GetIndex() != row.Position {
		return nil, fmt.Errorf("%w: entry %d", ErrDamaged, row.Position)
	}
	return entry, nil
}

// DecodeAttributes returns what is stored beside a receipt, or nil if nothing is.
func (e *Entry) DecodeAttributes() (*waybillv1.Attributes, error) {
	if !holdsHashOf(e.GetReceipt(), e.Attributes) {
		return nil, fmt.Errorf("%w: the attributes of entry %d", ErrDamaged, e.GetIndex())
	}
	if len(e.Attributes) == 0 {
		return nil, nil
	}
	attributes := new(waybillv1.Attributes)
	return attributes, proto.Unmarshal(e.Attributes, attributes)
}

// search yields the entries that match a query and have not been pruned.
func (l *Ledger) search(ctx context.Context, head *Head, query index.Query) iter.Seq2[*Entry, error] {
	query.Start = max(query.Start, head.PrunedBefore)
	return func(yield func(*Entry, error) bool) {
		for position, err := range l.index.Search(ctx, query) {
			var entry *Entry
			if err == nil {
				entry, err = l.entry(ctx, position)
			}
			switch {
			case errors.Is(err, store.ErrNotFound):
			case err != nil:
				yield(nil, err)
				return
			case query.Matches(entry.Entry, entry.Attributes) && !yield(entry, nil):
				return
			}
		}
	}
}

func (l *Ledger) entry(ctx context.Context, position int64) (*Entry, error) {
	row, err := l.reader.Entry(ctx, position)
	if err != nil {
		return nil, err
	}
	return l.decode(row)
}

// byID returns the entry whose record has an id, or nil.
func (l *Ledger) byID(ctx context.Context, head *Head, id string) (*Entry, error) {
	for entry, err := range l.search(ctx, head, index.Query{Clauses: []index.Clause{index.Is(id, index.ID)}, Stop: head.Size}) {
		return entry, err
	}
	return nil, nil
}

// Receipt returns the entry of the receipt that has an id.
func (l *Ledger) Receipt(ctx context.Context, head *Head, id string) (*Entry, error) {
	entry, err := l.byID(ctx, head, strings.ToLower(id))
	if err == nil && (entry == nil || entry.GetReceipt() == nil) {
		return nil, ErrNotFound
	}
	return entry, err
}

// Prove returns the proof that an entry is in the log at head.
func (l *Ledger) Prove(ctx context.Context, head *Head, entry *Entry) (*waybillv1.Proof, error) {
	path, err := l.path(ctx, head.Size, entry.GetIndex())
	return &waybillv1.Proof{Entry: entry.leaf, Path: path, Checkpoint: head.Checkpoint}, err
}

// Decision returns a receipt's entry with what became of the call. A result counts
// only if it comes from the gateway that decided.
func (l *Ledger) Decision(ctx context.Context, head *Head, entry *Entry) (*waybillv1.Decision, error) {
	decided := entry.GetReceipt()
	decision := &waybillv1.Decision{Receipt: decided, Index: entry.GetIndex(), CommitTime: entry.GetCommitTime()}
	if decided.GetOutcome() != receipt.Allow {
		return decision, nil
	}
	decision.Status = receipt.StatusUnknown
	results := index.Query{Clauses: []index.Clause{index.Is(decided.GetId(), index.ResultOf)}, Start: entry.GetIndex(), Stop: head.Size}
	for found, err := range l.search(ctx, head, results) {
		if err != nil {
			return nil, err
		}
		if result := found.GetResult(); result.GetGateway() == decided.GetGateway() {
			if decision.Result, decision.Status = result, result.GetStatus(); decision.Status != receipt.StatusOpen {
				break
			}
		}
	}
	var err error
	if decided.GetBasis() == receipt.BasisAdmission {
		decision.SkillStatus, err = l.skillStatus(ctx, head, entry)
	}
	return decision, err
}

// skillStatus says what came of the guard's requests under an admission.
func (l *Ledger) skillStatus(ctx context.Context, head *Head, admission *Entry) (string, error) {
	asked := index.Is(admission.GetReceipt().GetId(), index.AskedFor)
	for _, answer := range []struct{ outcome, status string }{{receipt.Allow, "allowed"}, {receipt.Deny, "denied"}} {
		query := index.Query{Clauses: []index.Clause{asked, index.Is(answer.outcome, index.Outcome)}, Start: admission.GetIndex(), Stop: head.Size}
		for child, err := range l.search(ctx, head, query) {
			if err != nil || child.GetReceipt().GetGateway() == admission.GetReceipt().GetGateway() {
				return answer.status, err
			}
		}
	}
	return "not_asked", nil
}

// Holders says who has each key of some ownerships, as seen from a gateway.
func (l *Ledger) Holders(ctx context.Context, gateway string, ownerships ...*waybillv1.Ownership) (*waybillv1.LookUpOwnersResponse, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, err
	}
	response := &waybillv1.LookUpOwnersResponse{LogSize: head.Size}
	var claims []index.Claim
	for _, ownership := range ownerships {
		claims = append(claims, index.Claims(gateway, ownership)...)
	}
	for _, claim := range claims {
		owner, err := l.index.Owner(ctx, claim.Key, 0)
		if err != nil {
			return nil, err
		}
		holder := waybillv1.Holder_HOLDER_OTHER
		switch owner {
		case index.Owner{}:
			holder = waybillv1.Holder_HOLDER_NOBODY
		case claim.Owner:
			holder = waybillv1.Holder_HOLDER_CALLER
		}
		response.Holders = append(response.Holders, holder)
	}
	return response, nil
}
