package resource_test

import (
	"testing"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/resource"
)

func TestEveryKindHasANameAndAVersion(t *testing.T) {
	for _, kind := range resource.Kinds() {
		empty, err := resource.New(kind)
		if err != nil {
			t.Fatal(err)
		}
		if got := resource.Ref(empty); got != (resource.Key{Kind: kind}) {
			t.Errorf("Ref(New(%q)) = %v", kind, got)
		}
		if got := resource.Version(resource.WithVersion(empty, 7)); got != 7 || resource.Version(empty) != 0 {
			t.Errorf("%s: the copy has version %d and the original %d", kind, got, resource.Version(empty))
		}
	}
}

func TestNothing(t *testing.T) {
	if _, err := resource.New("policy"); err == nil {
		t.Error("a kind in the wrong case was accepted")
	}
	for _, nothing := range []*waybillv1.Resource{nil, {}} {
		if resource.Spec(nothing) != nil || resource.Ref(nothing) != (resource.Key{}) || resource.Version(nothing) != 0 {
			t.Errorf("%v holds something", nothing)
		}
	}
}
