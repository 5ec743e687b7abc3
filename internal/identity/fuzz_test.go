package identity

import (
	"encoding/base64"
	"reflect"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
)

func FuzzClaimsTravelUnchangedAndAnUnsignedJWTNeverVerifies(f *testing.F) {
	key := base64.RawURLEncoding.EncodeToString([]byte("thirty-two bytes of a public key"))
	f.Add(`{"alg":"EdDSA","kid":"a","typ":"JWT"}`, `{"sub":"dana","aud":["a"],"exp":2e9,"nbf":1,"id":9007199254740993,"may_act":{"sub":"b"}}`,
		`{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"a","use":"sig","key_ops":["verify"],"x5c":[],"x":"`+key+`"},{"kty":"RSA","n":"AQAB","e":"AQAB"}]}`)
	now, encode := time.Unix(1_800_000_000, 0), base64.RawURLEncoding.EncodeToString
	f.Fuzz(func(t *testing.T, header, claims, keys string) {
		set, setErr := parseKeySet([]byte(keys))
		parsed, err := parseToken(encode([]byte(header)) + "." + encode([]byte(claims)) + "." + encode([]byte("no signature")))
		if err != nil {
			return
		}
		if carried, err := structpb.NewStruct(parsed.claims); err != nil || !reflect.DeepEqual(carried.AsMap(), parsed.claims) {
			t.Fatalf("%s travels as %v: %v", claims, carried, err)
		}
		if expiry, _ := parsed.claims["exp"].(float64); parsed.checkUsable(now) == nil && expiry <= float64(now.Add(-leeway).Unix()) {
			t.Fatalf("%s has expired, and passed", claims)
		}
		if party, err := parsed.mayAct("issuer"); err == nil && party != nil && (party.Issuer == "" || party.Subject == "") {
			t.Fatalf("%s lets %v act", claims, party)
		}
		if setErr == nil && set.verifies(parsed) {
			t.Fatalf("%s verified %s", keys, header)
		}
	})
}
