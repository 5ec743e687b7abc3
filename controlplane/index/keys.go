package index

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"uuid"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A Field is something that entries are found by. The values are stored.
type Field byte

// The fields.
const (
	ID         Field = 1 // of any record
	ResultOf   Field = 2 // a result's receipt
	ResultTask Field = 3 // the task that a result names
	Outcome    Field = 4
	Reason     Field = 5
	Chain      Field = 6
	Subject    Field = 7
	Actor      Field = 8
	Between    Field = 9 // a principal between the subject and the actor
	Target     Field = 10
	Skill      Field = 11
	Resource   Field = 12
	Task       Field = 13
	Message    Field = 14
	AskedFor   Field = 15 // the admission under which a guard asked for a skill
	Observed   Field = 16 // a policy that applied in observe mode
	unread     Field = 17 // see Unreadable
)

// A Term is a value of a field.
type Term struct {
	Field Field
	Value string
}

func (t Term) hash() uint64 {
	var scratch [128]byte
	sum := sha256.Sum256(append(append(scratch[:0], byte(t.Field)), t.Value...))
	return binary.BigEndian.Uint64(sum[:])
}

// terms calls yield with each term that entry is found by. attributes are the bytes beside it.
func terms(entry *waybillv1.Entry, attributes []byte, yield func(Term)) {
	add := func(field Field, value string) {
		if value != "" {
			yield(Term{field, value})
		}
	}
	principal := func(field Field, principal *waybillv1.Principal) {
		add(field, principal.GetSubject())
		add(field, principal.GetDisplay())
	}
	switch record := entry.GetRecord().(type) {
	case *waybillv1.Entry_Tally:
		add(ID, record.Tally.GetId())
	case *waybillv1.Entry_Result:
		add(ID, record.Result.GetId())
		add(ResultOf, record.Result.GetReceiptId())
		add(ResultTask, record.Result.GetTaskId())
	case *waybillv1.Entry_Receipt:
		r := record.Receipt
		add(ID, r.GetId())
		add(Outcome, r.GetOutcome())
		add(Reason, r.GetReason())
		add(Chain, r.GetChainId())
		add(Skill, r.GetSkill())
		add(Resource, r.GetResource())
		add(Task, r.GetTaskId())
		add(Message, r.GetMessageId())
		if r.GetOperation() == receipt.Authorize {
			add(AskedFor, r.GetParentId())
		}
		for _, verdict := range r.GetPolicies() {
			if verdict.GetObserved() {
				add(Observed, verdict.GetName())
			}
		}
		if r.GetPoliciesOmitted() > 0 {
			beside := new(waybillv1.Attributes)
			_ = proto.Unmarshal(attributes, beside) // damage is for verification to name
			for _, name := range beside.GetObserved() {
				add(Observed, name)
			}
		}
		principal(Subject, r.GetSubject())
		principal(Actor, r.GetActor())
		for i := 1; i < len(r.GetChain())-1; i++ {
			principal(Between, r.GetChain()[i])
		}
		place, name := r.GetTarget().GetBridge()+r.GetTarget().GetServer(), r.GetTarget().GetName()
		add(Target, place)
		add(Target, name)
		if place != "" && name != "" {
			add(Target, place+"/"+name)
		}
	}
}

// Keys are all that the index keeps of one entry.
type Keys struct {
	hashes []uint64
	ids    span
	// Claims are the ids that the entry gives to an owner.
	Claims []Claim
}

// KeysOf returns the keys of an entry and the attributes beside it.
func KeysOf(entry *waybillv1.Entry, attributes []byte) Keys {
	var scratch [24]uint64
	hashes := scratch[:0]
	keys := Keys{ids: noIDs}
	terms(entry, attributes, func(term Term) {
		hashes = append(hashes, term.hash())
		if at, ok := term.idTime(); ok {
			keys.ids = keys.ids.join(span{at, at})
		}
	})
	keys.hashes = append(keys.hashes, hashes...)
	if r := entry.GetReceipt(); r != nil {
		keys.Claims = Claims(r.GetGateway(), r.GetOwns())
	} else if r := entry.GetResult(); r != nil {
		keys.Claims = Claims(r.GetGateway(), r.GetOwns())
	}
	return keys
}

var unreadable = Term{Field: unread}

// Unreadable returns what stands for the keys of an entry that is missing or altered.
// If the entry is put back, searches still miss it, and this lets Verify say so.
func Unreadable() Keys { return Keys{hashes: []uint64{unreadable.hash()}, ids: noIDs} }

// idTime returns the time in a term that is a record's UUIDv7. Ids are made just
// before they are logged, so that time rules out nearly every segment.
func (t Term) idTime() (int64, bool) {
	if t.Field != ID && t.Field != ResultOf && t.Field != AskedFor {
		return 0, false
	}
	id, _ := uuid.Parse(t.Value)
	return int64(binary.BigEndian.Uint64(id[:]) >> 16), true
}

// A span is a closed range of the times in ids.
type span struct{ first, last int64 }

var noIDs = span{math.MaxInt64, math.MinInt64}

func (s span) join(other span) span {
	return span{min(s.first, other.first), max(s.last, other.last)}
}
