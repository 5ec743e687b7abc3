// Package resource handles resources of any kind. It reads the kinds from the
// oneof in Resource, so a new kind needs no code here.
package resource

import (
	"cmp"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// A Key names a resource.
type Key struct{ Kind, Name string }

// KeyOf returns the key that ref names.
func KeyOf(ref *waybillv1.ResourceRef) Key {
	return Key{Kind: ref.GetKind(), Name: ref.GetName()}
}

// Proto returns the key as the API spells it.
func (k Key) Proto() *waybillv1.ResourceRef {
	return &waybillv1.ResourceRef{Kind: k.Kind, Name: k.Name}
}

// Compare orders keys by kind and then by name.
func (k Key) Compare(other Key) int {
	return cmp.Or(strings.Compare(k.Kind, other.Kind), strings.Compare(k.Name, other.Name))
}

// String returns the key as messages word it, with the name quoted.
func (k Key) String() string {
	return fmt.Sprintf("%s %q", k.Kind, k.Name)
}

// Kinds returns the names of the kinds, in the order that Resource declares them.
func Kinds() []string {
	fields := oneof().Fields()
	kinds := make([]string, fields.Len())
	for i := range kinds {
		kinds[i] = string(fields.Get(i).Message().Name())
	}
	return kinds
}

// New returns an empty resource of a kind.
func New(kind string) (*waybillv1.Resource, error) {
	for i, name := range Kinds() {
		if name == kind {
			resource := new(waybillv1.Resource)
			resource.ProtoReflect().Mutable(oneof().Fields().Get(i))
			return resource, nil
		}
	}
	return nil, fmt.Errorf("unknown kind %q: the kinds are %s", kind, strings.Join(Kinds(), ", "))
}

// Spec returns the message that resource holds, or nil if it holds none.
func Spec(resource *waybillv1.Resource) proto.Message {
	message := resource.ProtoReflect()
	field := message.WhichOneof(oneof())
	if field == nil {
		return nil
	}
	return message.Get(field).Message().Interface()
}

// Ref returns the key of resource, which is zero if it holds nothing.
func Ref(resource *waybillv1.Resource) Key {
	spec, ok := Spec(resource).(common)
	if !ok {
		return Key{}
	}
	return Key{Kind: string(spec.ProtoReflect().Descriptor().Name()), Name: spec.GetName()}
}

// Version returns the policy version that last changed resource, or 0.
func Version(resource *waybillv1.Resource) int64 {
	if spec, ok := Spec(resource).(common); ok {
		return spec.GetVersion()
	}
	return 0
}

// WithVersion returns a copy of resource, which must hold something, at version.
func WithVersion(resource *waybillv1.Resource, version int64) *waybillv1.Resource {
	resource = proto.CloneOf(resource)
	spec := Spec(resource).ProtoReflect()
	spec.Set(spec.Descriptor().Fields().ByName("version"), protoreflect.ValueOfInt64(version))
	return resource
}

// common is what every kind has.
type common interface {
	proto.Message
	GetName() string
	GetVersion() int64
}

func oneof() protoreflect.OneofDescriptor {
	return (*waybillv1.Resource)(nil).ProtoReflect().Descriptor().Oneofs().Get(0)
}
