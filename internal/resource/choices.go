package resource

import (
	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Choices returns the only values that the API's rules let a string have, if they name any.
func Choices(field protoreflect.FieldDescriptor) []string {
	rules, _ := proto.GetExtension(field.Options(), validate.E_Field).(*validate.FieldRules)
	if field.IsList() {
		rules = rules.GetRepeated().GetItems()
	}
	if text := rules.GetString(); text.HasConst() {
		return []string{text.GetConst()}
	}
	return rules.GetString().GetIn()
}
