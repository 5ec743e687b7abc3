package ruling

import (
	"cmp"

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

// InputOf gives expressions what the bindings would: arguments and metadata that
// are left out are empty.
func InputOf(described Description) policy.Input {
	return func(variable string) []byte {
		var value *structpb.Struct
		switch {
		case variable == "arguments":
			value = described.GetArguments()
		case variable == "message" && described.GetMessage() == nil:
			return nil
		case variable == "message":
			value = described.GetMessage()
		default:
			value = described.GetMetadata()
		}
		text, _ := protojson.Marshal(cmp.Or(value, new(structpb.Struct)))
		return text
	}
}
