package gate

import (
	"strings"
	"testing"
)

func TestAThirdPartysSecretIsScrubbedInEachSpelling(t *testing.T) {
	pass := Pass{secrets: []string{"k+e/y&="}}
	for _, echo := range []string{`k+e/y&=`, `k+e\/y&=`, `k+e/y\u0026=`, `k\u002Be/y\u0026=`, `k%2Be%2Fy%26%3D`} {
		reply := []byte(`"` + echo + ` ` + echo + `"`)
		pass.Scrub(reply)
		if stars := strings.Repeat("*", len(echo)); string(reply) != `"`+stars+` `+stars+`"` {
			t.Errorf("%s became %s", echo, reply)
		}
	}
}
