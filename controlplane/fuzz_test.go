package controlplane

import (
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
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
		for _, codec := range []connect.Codec{jsonCodec{connectproto.NewJSONCodec()}, binaryCodec{connectproto.NewBinaryCodec()}} {
			read, again := new(waybillv1.ApplyResourcesRequest), new(waybillv1.ApplyResourcesRequest)
			if codec.UnmarshalRead(t.Context(), strings.NewReader(text), read) != nil {
				continue
			}
			var written strings.Builder
			err := codec.MarshalWrite(t.Context(), &written, read)
			if err != nil || codec.UnmarshalRead(t.Context(), strings.NewReader(written.String()), again) != nil || !proto.Equal(read, again) {
				t.Fatalf("%q came back as %q: %v", text, written.String(), err)
			}
		}
	})
}
