package process

import (
	"os"
	"testing"
)

// Main is the TestMain of a package that runs waybill. It builds that
// once, and sets binary to its path.
func Main(m *testing.M, binary *string) {
	dir, err := os.MkdirTemp("", "waybill-test-")
	if err == nil {
		defer os.RemoveAll(dir)
		*binary, err = Build(dir)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}
