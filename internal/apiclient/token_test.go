package apiclient

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTokenFilesAsPeopleSaveThem(t *testing.T) {
	read := func(text string) (string, error) {
		path := filepath.Join(t.TempDir(), "admin.token")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return readToken(path)
	}
	for _, text := range []string{"k3y", "\ufeffk3y\r\n", "\xff\xfek\x003\x00y\x00\r\x00\n\x00", "\n\tk3y\u00a0\n\n"} {
		if token, err := read(text); token != "k3y" || err != nil {
			t.Errorf("%q was read as %q: %v", text, token, err)
		}
	}
	if _, err := read("\ufeff\r\n"); err == nil || !strings.Contains(err.Error(), "admin.token is empty") {
		t.Errorf("an empty file gave %v", err)
	}
	for _, text := range []string{`"k3y"`, "“k3y”", "Bearer k3y", "# mine\nk3y", "k3y\u200b"} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), "admin.token must hold the token alone") || strings.Contains(err.Error(), "k3y") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
