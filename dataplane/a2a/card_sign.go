package a2a

import (
	"encoding/json"
	"encoding/json/jsontext"
	"slices"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// signed signs the card in four forms, because no SDK covers what A2A section 8.4.1
// says to, and each accepts a card if one signature holds. a2a-go takes the card as served. The
// Python and JavaScript SDKs take its 1.0 fields without empty values, and the
// latter loses the security schemes if it has already parsed the card.
func (p publisher) signed(card members) ([]byte, error) {
	served, err := json.Marshal(card)
	if err != nil {
		return nil, err
	}
	var signatures elements
	for _, form := range append(modernForms(served), served) {
		if err := form.Canonicalize(); err != nil {
			return nil, err
		}
		signature, err := p.signer.SignCard(form)
		if err != nil {
			return nil, err
		}
		signatures = append(signatures, signature)
	}
	card["signatures"] = signatures
	return json.Marshal(card)
}

// modernForms returns none for a card that is not valid in 1.0.
func modernForms(served []byte) []jsontext.Value {
	var card a2apb.AgentCard
	var fields members
	if (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(served, &card) != nil {
		return nil
	}
	if text, err := protojson.Marshal(&card); err != nil || json.Unmarshal(text, &fields) != nil {
		return nil
	}
	addRequired(fields, card.ProtoReflect().Descriptor())
	specified, _ := json.Marshal(fields)
	whole, _ := json.Marshal(withoutEmpty(fields))
	delete(fields, "securitySchemes")
	withoutSchemes, _ := json.Marshal(fields)
	return []jsontext.Value{specified, whole, withoutSchemes}
}

// addRequired puts back the REQUIRED texts and lists that ProtoJSON left out for being empty.
func addRequired(value any, message protoreflect.MessageDescriptor) {
	object, isObject := value.(members)
	if !isObject || message.ParentFile() != a2apb.File_a2av1_proto {
		return
	}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		name := field.JSONName()
		behaviors, _ := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
		missing := object[name] == nil && slices.Contains(behaviors, annotations.FieldBehavior_REQUIRED)
		switch list, _ := object[name].(elements); {
		case missing && field.IsList():
			object[name] = elements{}
		case missing && field.Kind() == protoreflect.StringKind:
			object[name] = ""
		case field.IsMap() || field.Message() == nil:
			// The only maps in a card are of the gateway's own making.
		case field.IsList():
			for _, element := range list {
				addRequired(element, field.Message())
			}
		default:
			addRequired(object[name], field.Message())
		}
	}
}

func withoutEmpty(value any) any {
	switch value := value.(type) {
	case members:
		for name, member := range value {
			if value[name] = withoutEmpty(member); value[name] == nil {
				delete(value, name)
			}
		}
		if len(value) == 0 {
			return nil
		}
	case elements:
		var kept elements
		for _, element := range value {
			if element = withoutEmpty(element); element != nil {
				kept = append(kept, element)
			}
		}
		if kept == nil {
			return nil
		}
		return kept
	case string:
		if value == "" {
			return nil
		}
	}
	return value
}
