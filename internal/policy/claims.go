package policy

import (
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// A claimAdapter turns decoded JSON into CEL values as expressions reach it.
type claimAdapter struct{}

func (a claimAdapter) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case map[string]any:
		return claims{types.NewStringInterfaceMap(a, value), value}
	case []any:
		items := make([]ref.Val, len(value))
		for i, item := range value {
			items[i] = a.NativeToValue(item)
		}
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	case float64:
		return roundedNumber(value)
	default:
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
}

// claims is a map in which a missing or null key is unknown: even asking whether
// it is there fails.
type claims struct {
	traits.Mapper
	values map[string]any
}

func (c claims) Get(key ref.Val) ref.Val {
	name, ok := key.(types.String)
	if !ok || c.values[string(name)] == nil {
		return types.NewErr("unknown claim")
	}
	return claimAdapter{}.NativeToValue(c.values[string(name)])
}

func (c claims) Find(key ref.Val) (ref.Val, bool) {
	value := c.Get(key)
	return value, !types.IsError(value)
}

func (c claims) Contains(key ref.Val) ref.Val { return contains(c, key) }

// contains is the `in` operator for a map whose look-ups can fail.
func contains(m traits.Mapper, key ref.Val) ref.Val {
	value, found := m.Find(key)
	if !found && value != nil {
		return value
	}
	return types.Bool(found)
}
