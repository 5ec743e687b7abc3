package a2a

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
)

func FuzzAGRPCStatusIsPassedOnUnchangedInPlainHeaders(f *testing.F) {
	f.Add("0", "", "")
	f.Add("5", "no%20task%0D%0A%E4%B8%96", "CAU=")
	f.Add("+16", "100% \x00\xff", "CAU*")
	f.Add("4294967296", "%", "====")

	f.Fuzz(func(t *testing.T, number, message, details string) {
		read, ok := readGRPCStatus(http.Header{"Grpc-Status": {number}, "Grpc-Message": {message}, "Grpc-Status-Details-Bin": {details}})
		if !ok {
			return
		}
		if isZero := strings.Trim(number, "+-0") == ""; isZero != (read.code == 0) {
			t.Fatalf("the status %q is read as %v", number, read.code)
		}
		written := http.Header{}
		read.write(written, "")
		for name := range written {
			if strings.ContainsFunc(written.Get(name), func(r rune) bool { return r <= ' ' || r > '~' }) {
				t.Fatalf("%s is %q", name, written.Get(name))
			}
		}
		if again, ok := readGRPCStatus(written); !ok || again.code != read.code || again.message != read.message || !bytes.Equal(again.details, read.details) {
			t.Fatalf("%+v is passed on as %+v", read, again)
		}
	})
}
