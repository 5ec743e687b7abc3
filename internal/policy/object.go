package policy

import (
	"errors"
	"reflect"
	"strings"
	"unicode"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// An object is a JSON object from a call, as a CEL map. Looking up a key fails
// if the object holds another spelling of it, which some server might read instead.
type object struct {
	call    *Call
	members []member
	// byFold holds each member under its folded key, or nil where several fold
	// alike. The first look-up builds it.
	byFold map[string]*member
}

type member struct {
	key   string
	value ref.Val
}

// leftOut stands for a member with too many values to keep.
var leftOut = types.WrapErr(errTooManyValues)

// fold gives one spelling for all the keys that differ only in case and underscores.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, key)
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return types.MaybeNoSuchOverloadErr(key), false
	}
	if o.byFold == nil {
		o.index()
	}
	switch m, found := o.byFold[fold(string(name))]; {
	case !found:
		return nil, false
	case m != nil && m.key == string(name):
		if m.value == leftOut {
			// CEL passes over an error in places. This fails the whole expression, as its cost limit does.
			panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: errTooManyValues.Error()})
		}
		return m.value, true
	case name != "" && strings.Contains(o.call.running.source, string(name)):
		o.call.ambiguous = string(name)
	default:
		o.call.ambiguous = "(computed)"
	}
	return types.NewErr("ambiguous key"), false
}

func (o *object) index() {
	o.byFold = make(map[string]*member, len(o.members))
	for i := range o.members {
		m := &o.members[i]
		key := fold(m.key)
		if _, taken := o.byFold[key]; taken {
			m = nil
		}
		o.byFold[key] = m
	}
}

func (o *object) Get(key ref.Val) ref.Val {
	value, found := o.Find(key)
	if !found {
		return types.ValOrErr(value, "no such key")
	}
	return value
}

func (o *object) Contains(key ref.Val) ref.Val { return contains(o, key) }

func (o *object) Equal(other ref.Val) ref.Val {
	that, ok := other.(traits.Mapper)
	if !ok || o.Size() != that.Size() {
		return types.False
	}
	for keys := that.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		value, found := o.Find(key)
		if !found || types.Equal(value, that.Get(key)) != types.True {
			return types.False
		}
	}
	return types.True
}

func (o *object) Iterator() traits.Iterator {
	keys := make([]ref.Val, len(o.members))
	for i, m := range o.members {
		keys[i] = types.String(m.key)
	}
	return types.NewRefValList(types.DefaultTypeAdapter, keys).Iterator()
}

func (o *object) Size() ref.Val     { return types.Int(len(o.members)) }
func (o *object) IsZeroValue() bool { return len(o.members) == 0 }
func (o *object) Type() ref.Type    { return types.MapType }
func (o *object) Value() any        { return o }

func (o *object) ConvertToType(to ref.Type) ref.Val {
	switch to {
	case types.MapType:
		return o
	case types.TypeType:
		return types.MapType
	default:
		return types.NewErr("a map is not a %s", to)
	}
}

func (o *object) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.New("a call's input stays inside CEL")
}
