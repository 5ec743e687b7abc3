package clients

import (
	"net/url"
	"testing"
)

func FuzzARedirectDiffersFromItsDeclarationOnlyInALoopbackPort(f *testing.F) {
	f.Add("http://127.0.0.1/callback", "http://127.0.0.1:8123/callback")
	f.Add("http://[::1]:1/a?b", "http://[::1]:2/a?b")
	f.Add("http://localhost", "http://localhost:80")
	f.Add("https://app.example.com/a", "https://app.example.com:444/a")
	f.Add("HTTPS://app.example.com/a", "HTTPS://app.example.com/a") // It is not local, in any case of letters.
	f.Add("com.example.app:/a", "com.example.app:/a")
	f.Fuzz(func(t *testing.T, declared, asked string) {
		if checkRedirect(declared) != nil || !declares([]string{declared}, asked) {
			return
		}
		want, _ := url.Parse(declared)
		got, _ := url.Parse(asked)
		if want.Scheme == "http" && got.Hostname() == want.Hostname() {
			got.Host = want.Host
		}
		if *got != *want || IsLocal(asked) != (got.Scheme != "https") {
			t.Fatalf("%q passed for %q, and IsLocal is %v", asked, declared, IsLocal(asked))
		}
	})
}
