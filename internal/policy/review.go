package policy

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// maxShownBytes is the most that an approver is shown of one call's expressions, and again of its envelope.
const maxShownBytes = 16 << 10

// A Review is the part of a policy that says how the calls it holds are approved.
type Review struct {
	// Policy and Version name the policy.
	Policy  string
	Version int64
	Spec    *waybillv1.Review

	// names are the entries of `show`, and show is those compiled, with nil for Envelope.
	names []string
	show  []*expression
}

// A ShowError is a fault in one entry of a review's `show`.
type ShowError struct {
	Index int
	Err   error
}

func (e *ShowError) Error() string { return fmt.Sprintf("review.show[%d]: %v", e.Index, e.Err) }
func (e *ShowError) Unwrap() error { return e.Err }

var argumentName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

// defaultShow is what a call asks for, so that nobody approves blind.
var defaultShow = map[string][]string{
	AccessAgent:  {"message.text", "message.data", Envelope},
	AccessTool:   {"arguments"},
	AccessPrompt: {"arguments"},
}

func compileReview(spec *waybillv1.Policy) (*Review, error) {
	r := &Review{Policy: spec.GetName(), Version: spec.GetVersion(), Spec: spec.GetReview()}
	accessType := spec.GetTarget().GetAccessType()
	if r.names = r.Spec.GetShow(); len(r.names) == 0 {
		r.names = defaultShow[accessType]
	}
	for i, source := range r.names {
		if accessType == AccessAgent && source == Envelope {
			r.show = append(r.show, nil)
			continue
		}
		if accessType != AccessAgent && source != "arguments" && argumentName.MatchString(source) {
			source = "arguments[" + strconv.Quote(source) + "]"
		}
		compiled, err := showDialects[accessType].compile(source)
		if err != nil {
			return nil, &ShowError{Index: i, Err: err}
		}
		r.show = append(r.show, compiled)
	}
	return r, nil
}

// Show returns the values of a call that its approver sees, and each as a grant binds
// it, in JSON that is equal for equal values. The error, which is safe to record, is
// for a call that cannot be shown faithfully.
func (r *Review) Show(call *Call, conceal Concealer) (shown []*waybillv1.ShownValue, bound []string, err error) {
	room := maxShownBytes
	for i, e := range r.show {
		value, exact := &waybillv1.ShownValue{Name: r.names[i]}, ""
		if e == nil {
			value.Json, exact, err = showEnvelope(call, conceal)
		} else {
			exact, err = e.show(call, value.GetName(), room)
			value.Json, room = exact, room-len(exact)
		}
		if err != nil {
			return nil, nil, err
		}
		shown, bound = append(shown, value), append(bound, exact)
	}
	return shown, bound, nil
}

// show returns an expression's value as JSON, or "" if it is unknown.
func (e *expression) show(call *Call, name string, room int) (string, error) {
	value := e.evaluate(call)
	switch {
	case call.ambiguous != "":
		return "", fmt.Errorf("the request holds another spelling of the key %q", call.ambiguous)
	case call.gaveUp:
		// As unknown, it would pass on the grant for a call that has no such value.
		return "", fmt.Errorf("%q costs too much to work out, or the request holds a value that cannot be read", name)
	case value == nil:
		return "", nil
	}
	plain, err := plainValue(value)
	if err != nil {
		return "", fmt.Errorf("%q %w", name, err)
	}
	text, err := json.Marshal(plain, json.Deterministic(true))
	if err != nil || len(text) > room {
		return "", fmt.Errorf("%q is not JSON, or takes the values past %d bytes", name, maxShownBytes)
	}
	return string(text), nil
}

// plainValue turns a value of CEL's into one that encodes as JSON.
func plainValue(value ref.Val) (_ any, err error) {
	switch value := value.(type) {
	case types.Null:
		return nil, nil
	case types.Double:
		if math.Abs(float64(value)) >= maxExactFloat {
			return nil, errors.New("holds a number too large to show exactly")
		}
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return plainValue(value.GetValue())
	case *object:
		members := make(map[string]any, len(value.members))
		for _, m := range value.members {
			if members[m.key], err = plainValue(m.value); err != nil {
				return nil, err
			}
		}
		return members, nil
	case traits.Lister:
		items := []any{}
		for next := value.Iterator(); next.HasNext() == types.True; {
			item, err := plainValue(next.Next())
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}
	switch value.(type) {
	case types.Bool, types.Int, types.Uint, types.Double, types.String:
		return value.Value(), nil
	default:
		return nil, errors.New("is not a JSON value")
	}
}
