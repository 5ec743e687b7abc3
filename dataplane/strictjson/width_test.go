package strictjson_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestOnlyOpenObjectsCountTowardsMaxMembers(t *testing.T) {
	var members strings.Builder
	for i := range strictjson.MaxMembers - 1 {
		fmt.Fprintf(&members, `"%x":0,`, i)
	}
	full := "{" + members.String() + `"last":"\":"}`
	for name, c := range map[string]struct {
		text  string
		valid bool
	}{
		"at the limit":      {full, true},
		"side by side":      {"[" + full + "," + full + "]", true},
		"colons in a text":  {`"` + strings.Repeat(":", 2*strictjson.MaxMembers) + `"`, true},
		"inside one member": {`{"a":` + full + "}", false},
		"too many ends":     {"}}" + strings.Repeat("{:", 2*strictjson.MaxMembers), false},
	} {
		if _, err := strictjson.Parse([]byte(c.text), receipt.MalformedRequest); (err == nil) != c.valid {
			t.Errorf("%s: %v", name, err)
		}
	}
}
