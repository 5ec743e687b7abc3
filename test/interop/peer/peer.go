// Package peer runs programs written on other languages' SDKs, from the one npm
// project and Python environment that test/interop/install sets up.
package peer

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// patience bounds a program's run, or a server's start.
const patience = 2 * time.Minute

// command runs a .py script with Python, and any other with Node. Without that
// language's peers it skips the test, or fails it if CI is "true".
func command(ctx context.Context, t testing.TB, script string, args []string) *exec.Cmd {
	t.Helper()
	module, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatal(err)
	}
	root := filepath.Join(filepath.Dir(string(module)), "test", "interop")
	program, installed := "node", filepath.Join(root, "node_modules")
	if strings.HasSuffix(script, ".py") {
		program = filepath.Join(root, ".venv", "bin", "python")
		installed = program
	}
	if _, err := os.Stat(installed); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("run test/interop/install first: %v", err)
		}
		t.Skip("needs the peers that test/interop/install sets up")
	}
	return exec.CommandContext(ctx, program, append([]string{script}, args...)...)
}

// Run runs a script to its end, and returns its standard output.
func Run(t testing.TB, script string, args ...string) []byte {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd, stderr := command(ctx, t, script, args), new(bytes.Buffer)
	cmd.Stderr = stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, output, stderr)
	}
	return output
}

// Serve starts a script that prints its URL on a line once it listens, and
// returns that URL. The script is killed when the test ends.
func Serve(t testing.TB, script string, args ...string) string {
	t.Helper()
	ctx, kill := context.WithCancel(t.Context())
	t.Cleanup(kill)
	cmd, stderr := command(ctx, t, script, args), new(bytes.Buffer)
	cmd.Stderr = stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("%s wrote:\n%s", script, stderr)
		}
	})
	defer time.AfterFunc(patience, kill).Stop()
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("%s did not start: %v", script, err)
	}
	return strings.TrimSpace(url)
}
