package main

import (
	"context"
	"strings"
	"testing"
)

// Commands that need a server are tested in test/e2e.

func TestMistakesGetAClearError(t *testing.T) {
	for _, c := range []struct{ variable, line, want string }{
		{"", "recipts", `did you mean "receipts"?`},
		{"", "secrets show", `unknown command "show"`},
		{"", "completion tcsh", `unknown shell "tcsh"`},
		{"", "get", "usage: waybill get KIND [NAME]"},
		{"", "get polcy", `unknown kind "polcy"`},
		{"", "get all -o xml", "must be one of table, yaml, json"},
		{"", "get all --controller localhost:8420", "must start with http://"},
		{"", "receipts list --limit -1", "see waybill receipts list --help"},
		{"", "apply", `"filename" not set`},
		{"", "token", "give --assertion-file"},
		{"", "token --subject-token-file=", "--subject-token-file"},
		{"", "dataplane --max-body-bytes 0", "must be positive"},
		{"", "doctor --timeout 0", "--timeout: must be positive"},
		{"", "get all --timeout -1s", "--timeout: must not be negative"},
		{"", "get all --token-file=", "--token-file must not be empty"},
		{"", "replica-tokens create a --to-file=", "--to-file must not be empty"},
		{"", "connections delete tickets --person=", "--person must not be empty"},
		{"", "backup --out - --database=", "--database must not be empty"},
		{"WAYBILL_DATABASE=", "backup --out -", "WAYBILL_DATABASE must not be empty"},
		{"", "replica-tokens create a --to-file /dev/stdout", "must be a plain file"},
		{"", "receipts verify --save-checkpoint /dev/null", "must be a plain file"},
		{"", "receipts list --follow --cursor-file .", "must be a plain file"},
		{"", "receipts list --follow --limit 5", "[follow limit]"},
		{"WAYBILL_FILENAME=from-variable", "apply", "from-variable"},
		{"WAYBILL_FILENAME=from-variable", "apply -f from-flag", "from-flag"},
		{"WAYBILL_PRUNE=perhaps", "apply -f x", "WAYBILL_PRUNE: "},
		{"WAYBILL_VERSION=1.2.3", "get polcy", "unknown kind"},
	} {
		t.Run(c.variable+" "+c.line, func(t *testing.T) {
			t.Setenv("WAYBILL_DATA_DIR", t.TempDir())
			if name, value, ok := strings.Cut(c.variable, "="); ok {
				t.Setenv(name, value)
			}
			var stdout, stderr strings.Builder
			status := run(t.Context(), strings.Fields(c.line), strings.NewReader(""), &stdout, &stderr)
			if status != 1 || stdout.Len() > 0 || !strings.Contains(stderr.String(), c.want) {
				t.Errorf("status %d, output %q, error %q", status, stdout.String(), stderr.String())
			}
		})
	}
}

func TestTheDefaultTokensStayOnThisMachine(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	for _, line := range []string{"get all", "doctor", "dataplane"} {
		var stdout, stderr strings.Builder
		status := run(t.Context(), append(strings.Fields(line), "--controller", "https://controller.invalid"), strings.NewReader(""), &stdout, &stderr)
		if status != 1 || !strings.Contains(stderr.String(), "not sent to another machine") {
			t.Errorf("%s: status %d, error %q", line, status, stderr.String())
		}
	}
}

func TestPlainHTTPIsForLoopbackOrBehindTLS(t *testing.T) {
	// With no token's file, or no time, no command gets as far as connecting.
	const controllers = " --token-file missing --controller https://a.invalid,http://b.invalid"
	const token = "token --assertion-file main.go --gateway http://gateway.invalid"
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for line, flag := range map[string]string{
		"get all" + controllers: "--controller-behind-tls", "doctor" + controllers: "--controller-behind-tls", token: "--behind-tls",
	} {
		for _, args := range []string{line, line + " " + flag} {
			var stdout, stderr strings.Builder
			run(ended, strings.Fields(args), strings.NewReader(""), &stdout, &stderr)
			if strings.Contains(stderr.String(), "must be https or a loopback address; or set "+flag) != (args == line) {
				t.Errorf("%s: %q", args, stderr.String())
			}
		}
	}
}
