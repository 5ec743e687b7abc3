package policy

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"math/big"
	"slices"
	"testing"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

func FuzzExpressionsSeeWhatEncodingJSONSees(f *testing.F) {
	f.Add([]byte(`{"id":4711,"ids":[4.711e3,9007199254740993.0,18446744073709551615,-0.5],"a":{"\u0062":null,"c":true,"d":"e"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var want any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if !jsontext.Value(text).IsValid() || decoder.Decode(&want) != nil {
			return
		}
		if got := parseInput(new(Call), text); !types.IsError(got) && !standsFor(got, want) {
			t.Fatalf("%s was read as %v", text, got)
		}
	})
}

func standsFor(got ref.Val, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		parsed, ok := got.(*object)
		return ok && len(parsed.members) == len(want) && !slices.ContainsFunc(parsed.members, func(m member) bool { return !standsFor(m.value, want[m.key]) })
	case []any:
		list, ok := got.(traits.Lister)
		ok = ok && list.Size() == types.Int(len(want))
		for i, item := range want {
			ok = ok && standsFor(list.Get(types.Int(i)), item)
		}
		return ok
	case json.Number:
		rounded, _ := want.Float64()
		if number, isDouble := got.(types.Double); isDouble || -maxExactFloat < rounded && rounded < maxExactFloat {
			return float64(number) == rounded && isDouble || got == types.Int(rounded)
		}
		exact, _ := new(big.Rat).SetString(want.String())
		return got.ConvertToType(types.StringType) == types.String(exact.RatString())
	case nil:
		return got == types.NullValue
	default:
		return got.Value() == want
	}
}
