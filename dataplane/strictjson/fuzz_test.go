package strictjson_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A script chooses edits, a byte for each.
type script []byte

func (s *script) next() (choice byte) {
	if len(*s) > 0 {
		choice, *s = (*s)[0], (*s)[1:]
	}
	return choice % 4
}

// edit makes the same edits to a value and to its decoded form, which it returns.
func (s *script) edit(value strictjson.Value, decoded any) any {
	if s.next() == 3 {
		value.Replace([]byte(`"replaced"`))
		return "replaced"
	}
	switch decoded := decoded.(type) {
	case []any:
		kept := []any{}
		value.Filter(func(element strictjson.Value) bool {
			keep := s.next() != 1
			if keep {
				kept = append(kept, s.edit(element, decoded[0]))
			}
			decoded = decoded[1:]
			return keep
		})
		if s.next() == 1 {
			value.Append([]byte("true"))
			kept = append(kept, true)
		}
		return kept
	case map[string]any:
		_, taken := decoded["added"]
		for _, name := range slices.Sorted(maps.Keys(decoded)) {
			switch s.next() {
			case 1:
				value.Remove(name)
				delete(decoded, name)
			case 2:
				value.Set(name, []byte("null"))
				decoded[name] = nil
			default:
				decoded[name] = s.edit(value.Get(name), decoded[name])
			}
		}
		if !taken && s.next() == 1 {
			value.Set("added", []byte("true"))
			decoded["added"] = true
		}
	}
	return decoded
}

func FuzzEditsAgreeWithEditsOfTheDecodedValue(f *testing.F) {
	f.Add([]byte(`{"a":[1, 2 ,{"b":null} ], "\u0063" : {} }`), []byte{0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 1, 2, 1})
	f.Add([]byte(` [ [ ] , "x" ] `), []byte{0, 1, 1, 1})
	decode := func(data []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		_ = decoder.Decode(&value)
		return value
	}
	f.Fuzz(func(t *testing.T, data, choices []byte) {
		doc, err := strictjson.Parse(data, receipt.MalformedRequest)
		if mended := strictjson.MendSurrogates(bytes.Clone(data)); err != nil {
			return
		} else if !bytes.Equal(mended, data) {
			t.Fatalf("%s is valid, and was mended to %s", data, mended)
		}
		want := (*script)(&choices).edit(doc.Root(), decode(data))
		edited, err := doc.Bytes()
		if err != nil {
			return // Two keys are spellings of one name.
		}
		if _, err := strictjson.Parse(edited, receipt.MalformedRequest); err != nil || !reflect.DeepEqual(decode(edited), want) {
			t.Fatalf("%s became %s, want %v: %v", data, edited, want, err)
		}
	})
}
