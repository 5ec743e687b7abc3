// Package formats holds this version to the files that released versions wrote.
// Each folder in testdata is a sample of one release's formats, and never changes.
package formats

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/evidence"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// What a sample's folder holds.
const (
	dataFolder  = "data"
	backupFile  = "backup.db"
	wholeBundle = "whole.tar"
	partBundle  = "part.tar"
	factsFile   = "facts.json"
)

// facts are what the release that wrote a sample knew of it.
type facts struct {
	// Written is when its controller stopped.
	Written time.Time
	// Earlier is a checkpoint from before the pruning.
	LogKey, Earlier, Checkpoint string
	// Entries and Receipts count the log's. Confirmed is how many decisions each bundle bears out.
	Entries, Receipts int64
	Confirmed         map[string]int64

	// These were good when it was written, and had not been used up.
	DelegatedToken, StrangerToken, RevokedToken string
	Code, CodeVerifier, ConsoleLink             string

	Answers []answer
}

// An answer is what the controller said to a call of its API.
type answer struct {
	Method, Token     string
	Request, Response map[string]any
}

type sample struct {
	dir string
	facts
}

func eachSample(t *testing.T, test func(*testing.T, sample)) {
	t.Parallel()
	files := must(filepath.Glob(filepath.Join("testdata", "*", factsFile)))
	if len(files) == 0 {
		t.Fatal("testdata has no sample")
	}
	for _, file := range files {
		s := sample{dir: filepath.Dir(file)}
		check(t, json.Unmarshal(must(os.ReadFile(file)), &s.facts))
		t.Run(filepath.Base(s.dir), func(t *testing.T) { test(t, s) })
	}
}

// trust is what an auditor of that release would have kept.
func (s sample) trust() evidence.Options {
	return evidence.Options{Key: s.LogKey, Saved: []string{s.Earlier, s.Checkpoint}}
}

// copyData returns a copy of the data folder.
func (s sample) copyData(t *testing.T) string {
	dir := t.TempDir()
	copyFiles(t, dir, filepath.Join(s.dir, dataFolder))
	return dir
}

func copyFiles(t *testing.T, to, from string) {
	for _, file := range must(os.ReadDir(from)) {
		check(t, os.WriteFile(filepath.Join(to, file.Name()), must(os.ReadFile(filepath.Join(from, file.Name()))), 0o600))
	}
}

func readToken(dir, name string) string {
	return strings.TrimSpace(string(must(os.ReadFile(filepath.Join(dir, name)))))
}

// ask calls a method, such as "LogService/ListChanges", in JSON. That holds a release
// to the fields' names, and to the numbers under which they were stored.
func ask(t *testing.T, controllerURL, token, method string, request map[string]any) (response map[string]any) {
	t.Helper()
	got := post(t, controllerURL+"/waybill.v1."+method, token, string(must(json.Marshal(request))))
	if got.status != http.StatusOK {
		t.Fatalf("%s: %d %s", method, got.status, got.body)
	}
	check(t, json.Unmarshal([]byte(got.body), &response))
	return response
}

type reply struct {
	status          int
	body, receiptID string
}

func post(t *testing.T, url, token, body string, headers ...string) reply {
	t.Helper()
	return send(t, http.DefaultClient, http.MethodPost, url, body,
		append(headers, "Authorization: Bearer "+token, "Content-Type: application/json", "Accept: application/json, text/event-stream")...)
}

func send(t *testing.T, client *http.Client, method, url, body string, headers ...string) reply {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := client.Do(request)
	check(t, err)
	defer response.Body.Close()
	return reply{response.StatusCode, string(must(io.ReadAll(response.Body))), response.Header.Get(receipt.IDHeader)}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
