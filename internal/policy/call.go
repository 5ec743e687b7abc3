package policy

import (
	"time"

	"cel.dev/cel-go/common/types/ref"

	"github.com/waybill-gateway/waybill/internal/chain"
)

// The kinds of target. Policies name only the first four.
const (
	AccessAgent    = "agent"
	AccessTool     = "tool"
	AccessPrompt   = "prompt"
	AccessResource = "resource"
	// AccessServer is an MCP server as a whole, as in session upkeep.
	AccessServer = "server"
	// AccessToken is the token endpoint, where providers decide.
	AccessToken = "token"
)

// A Target is what is called: an agent behind a bridge, or something on a server.
type Target struct{ AccessType, Bridge, Server, Name string }

// Facts say what a call will do. An empty one is unknown.
type Facts struct{ Skill, Action, Resource string }

// Input returns a call's variable ("arguments", "message" or "metadata") as
// valid JSON. Nil says that the call has none, and an empty text that it has one
// with no JSON form: both are unknown, and the latter cannot be approved. A Call
// asks at most once for each, and only when an expression reads it. A review
// may also ask for the [Envelope].
type Input func(variable string) []byte

// Partial is a set of a call's texts of which only the beginning, perhaps none, is
// given. What the rest could change is unknown, and is reported in NeedsInput.
type Partial uint8

// The texts that can be partial.
const (
	PartialName Partial = 1 << iota
	PartialOperation
	PartialSkill
	PartialAction
	PartialResource
)

var partialFields = [...]Partial{fieldNames: PartialName, fieldSkills: PartialSkill, fieldActions: PartialAction, fieldResources: PartialResource}

func (p Partial) has(f field) bool { return p&partialFields[f] != 0 }

// A Call is all that policies see of a request. It remembers the input that it
// has parsed, so it serves one request and one goroutine at a time.
type Call struct {
	// Subject and Actor are the two ends of the chain. Neither may be nil.
	Subject, Actor *chain.Principal
	Target         Target
	Operation      string
	Facts          Facts
	// Input may be nil.
	Input Input
	Time  time.Time
	// Partial is for calls that are rebuilt from receipts.
	Partial Partial
	// Granted names the reviews that a grant answers. They still apply, and hold nothing back.
	Granted []string
	// Settled answers conditions in place of an input that is gone.
	Settled Settled

	arguments, message, metadata ref.Val // nil until read

	running     *expression // the one being evaluated
	lackedInput bool        // it read a variable that Input does not have
	gaveUp      bool        // it met input that could not be read, or ran out of budget
	ambiguous   string
}

// Ambiguous names a key that an expression looked up in an object that holds
// another spelling of it, or is "". Servers disagree about which spelling
// counts, so the look-up failed and the request must be refused.
//
// The result is safe to record: a key that the expression took from the call,
// and not from its own text, is given as "(computed)".
func (c *Call) Ambiguous() string { return c.ambiguous }
