package controlplane

import (
	"testing"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

func FuzzWhatTheAPIAcceptsSurvivesARoundTrip(f *testing.F) {
	f.Add(`{"resources":[{"policy":{"name":"p","subject":{"groups":["a"],"claims":{"a":"b"}}}},{"identity_provider":{"jwks":{"keys":[]}}}]}`)
	f.Add(pageToken(int64(4711)))
	f.Fuzz(func(t *testing.T, text string) {
		var place, samePlace int64
		if readPageToken(text, &place) == nil && (readPageToken(pageToken(place), &samePlace) != nil || samePlace != place) {
			t.Fatalf("the token %q is for %d, and then for %d", text, place, samePlace)
		}
		for _, codec := range []interface {
			Marshal(any) ([]byte, error)
			Unmarshal([]byte, any) error
		}{jsonCodec("json"), binaryCodec{}} {
			read, again := new(waybillv1.ApplyResourcesRequest), new(waybillv1.ApplyResourcesRequest)
			if codec.Unmarshal([]byte(text), read) != nil {
				continue
			}
			if written, err := codec.Marshal(read); err != nil || codec.Unmarshal(written, again) != nil || !proto.Equal(read, again) {
				t.Fatalf("%q came back as %q: %v", text, written, err)
			}
		}
	})
}
