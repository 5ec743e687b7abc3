package gate

import (
	"slices"
	"strings"
	"unicode"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// maxHandles is how many ids one request may name, or one look-up ask about.
const maxHandles = 256

// A Handle is an id at an upstream that belongs to the subject and actor who
// started it. To anyone else it does not exist.
type Handle struct{ Kind, ID string }

// Task returns the handle of an A2A or MCP task.
func Task(id string) Handle { return Handle{"task", id} }

// Context returns the handle of an A2A context.
func Context(id string) Handle { return Handle{"context", id} }

// CheckName refuses a name or an id that an upstream might trim or cut short into another.
func CheckName(what, name string) error {
	if name == "" || name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return receipt.Refuse(receipt.MalformedRequest, "%q must be text with no control character, and no space at either end", what)
	}
	return nil
}

// checkOwners refuses a hop that names what is not the caller's, and has the
// receipt claim what the caller invents.
func (p *Pass) checkOwners(hop *Hop) error {
	p.owned = slices.Concat(hop.Owned, hop.Claimed)
	if len(p.owned) == 0 {
		return nil
	}
	if len(p.owned) > maxHandles {
		return receipt.Refuse(receipt.MalformedRequest, "the request names more than %d tasks and contexts", maxHandles)
	}
	holders, logSize, err := p.gate.link.Owners(p.ownership(p.owned))
	if err != nil {
		return err
	}
	var free []Handle
	for i, holder := range holders {
		switch handle := p.owned[i]; {
		case holder == waybillv1.Holder_HOLDER_CALLER:
		case holder == waybillv1.Holder_HOLDER_NOBODY && i >= len(hop.Owned):
			if err := CheckName(handle.Kind, handle.ID); err != nil {
				return err
			}
			free = append(free, handle)
		default:
			return receipt.Refuse(receipt.NotOwner, "this caller has no %s %q", handle.Kind, handle.ID)
		}
	}
	p.docket.receipt.Owns, p.docket.freeAtSize = p.ownership(free), logSize
	return nil
}

// Owns reports, for each handle, whether it is the caller's.
func (p *Pass) Owns(handles []Handle) ([]bool, error) {
	owned := make([]bool, 0, len(handles))
	for some := range slices.Chunk(handles, maxHandles) {
		holders, _, err := p.gate.link.Owners(p.ownership(some))
		if err != nil {
			// The call has been sent, so this must not be a 503.
			return nil, receipt.Refuse(receipt.ResultNotRecorded, "no controller could say what in the reply is the caller's")
		}
		for _, holder := range holders {
			owned = append(owned, holder == waybillv1.Holder_HOLDER_CALLER)
		}
	}
	return owned, nil
}

// claim returns the ownership of those handles that the caller is not yet known
// to have, or nil if there are none.
func (p *Pass) claim(minted []Handle) *waybillv1.Ownership {
	known := len(p.owned)
	for _, handle := range minted {
		if handle.ID != "" && !slices.Contains(p.owned, handle) {
			p.owned = append(p.owned, handle)
		}
	}
	claimed := p.ownership(p.owned[known:])
	// Claiming an id twice is harmless, so an endless stream may forget.
	p.owned = p.owned[max(0, len(p.owned)-maxHandles):]
	return claimed
}

func (p *Pass) ownership(handles []Handle) *waybillv1.Ownership {
	if len(handles) == 0 {
		return nil
	}
	ownership := &waybillv1.Ownership{Owner: p.docket.party.owner, Keys: make([][]byte, len(handles))}
	for i, handle := range handles {
		ownership.Keys[i] = shortHash(handle.Kind, strings.TrimRight(p.route.Audience, "/"), handle.ID)
	}
	return ownership
}
