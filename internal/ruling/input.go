package ruling

import (
	"cmp"
	"maps"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/waybill-gateway/waybill/internal/policy"
)

// A Description gives the input of a call that has not been made.
type Description interface {
	GetArguments() *structpb.Struct
	GetMessage() *structpb.Struct
	GetMetadata() *structpb.Struct
}

// InputOf gives expressions what the bindings would: arguments, metadata, and a
// message's text and data are empty if they are left out.
func InputOf(described Description) policy.Input {
	return func(variable string) []byte {
		var value *structpb.Struct
		switch {
		case variable == "arguments":
			value = described.GetArguments()
		case variable != "metadata" && described.GetMessage() == nil:
			return nil
		case variable == policy.Envelope:
			message := described.GetMessage().AsMap()
			delete(message, "text")
			delete(message, "data")
			value, _ = structpb.NewStruct(map[string]any{"request": map[string]any{"message": message, "metadata": described.GetMetadata().AsMap()}})
		case variable == "message":
			value, _ = structpb.NewStruct(map[string]any{"text": "", "data": []any{}})
			maps.Copy(value.GetFields(), described.GetMessage().GetFields())
		default:
			value = described.GetMetadata()
		}
		text, _ := protojson.Marshal(cmp.Or(value, new(structpb.Struct)))
		return text
	}
}
