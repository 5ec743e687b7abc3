package evidence

import (
	"bytes"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/replay"
)

const (
	// maxDelegationBytes bounds each of the two generations of remembered delegations.
	maxDelegationBytes = 8 << 20
	mapSlotBytes       = 64
)

// Decisions counts a bundle's receipts by what deciding them again showed.
type Decisions struct {
	// Confirmed got the same answer, and Contradicted another.
	Confirmed, Contradicted int64
	// Untold depend on what the bundle does not hold, such as arguments.
	Untold int64
	// NotAsked were settled without asking policies.
	NotAsked int64
	// FirstContradiction is the earliest that got another answer, if any did.
	FirstContradiction error
}

// A retrial decides receipts again, each by the resources in force at its place.
type retrial struct {
	Decisions
	// waiting are to be decided by config, all at once.
	waiting []trial
	config  *replay.Config

	// recent and older hold the attributes of hops that may have delegated, by receipt.
	recent, older map[string][]byte
	recentBytes   int
}

type trial struct {
	entry                        *waybillv1.Entry
	attributes, parentAttributes []byte
	verdict                      replay.Verdict
}

func (t *retrial) add(r *reading, attributes []byte, h *history) error {
	recorded := r.entry.GetReceipt()
	if !replay.AskedPolicies(recorded) {
		t.NotAsked++
		return nil
	}
	config, err := h.config()
	if err != nil {
		return err
	}
	if config != t.config {
		t.decide()
		t.config = config
	}
	next := trial{entry: r.entry, attributes: attributes}
	if replay.NeedsParent(recorded) {
		if next.parentAttributes = t.recent[recorded.GetParentId()]; next.parentAttributes == nil {
			next.parentAttributes = t.older[recorded.GetParentId()]
		}
	} else if recorded.GetTarget().GetAccessType() == policy.AccessAgent && recorded.GetOutcome() == receipt.Allow && len(recorded.GetChain()) > 1 {
		t.remember(recorded.GetId(), attributes)
	}
	t.waiting = append(t.waiting, next)
	return nil
}

func (t *retrial) remember(id string, attributes []byte) {
	if t.recentBytes += mapSlotBytes + len(id) + len(attributes); t.recent == nil || t.recentBytes > maxDelegationBytes {
		t.recent, t.older, t.recentBytes = map[string][]byte{}, t.recent, 0
	}
	t.recent[id] = bytes.Clone(attributes)
}

// decide decides and counts all that are waiting.
func (t *retrial) decide() {
	inShares(len(t.waiting), shares(), func(_, start, stop int) {
		for i := start; i < stop; i++ {
			w := &t.waiting[i]
			w.verdict = t.config.Decide(replay.Recorded{
				Receipt: w.entry.GetReceipt(), Attributes: decodeAttributes(w.attributes), ParentAttributes: decodeAttributes(w.parentAttributes),
			})
		}
	})
	for _, w := range t.waiting {
		switch r := w.entry.GetReceipt(); {
		case !w.verdict.Confirms(r):
			if t.Contradicted++; t.FirstContradiction == nil {
				t.FirstContradiction = damageAt(w.entry.GetIndex(), "receipt %s says %s (%s), but policy version %d gives %s",
					r.GetId(), r.GetOutcome(), r.GetReason(), r.GetPolicyVersion(), w.verdict.Reason)
			}
		case w.verdict.Outcome() == replay.Unknown:
			t.Untold++
		default:
			t.Confirmed++
		}
	}
	t.waiting = t.waiting[:0]
}

func decodeAttributes(encoded []byte) *waybillv1.Attributes {
	if encoded == nil {
		return nil
	}
	attributes := new(waybillv1.Attributes)
	if proto.Unmarshal(encoded, attributes) != nil {
		return nil
	}
	return attributes
}
