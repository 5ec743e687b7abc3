package postgres

import (
	"errors"
	"os"
	"sync"
	"testing"
)

// common is the server of all the tests in a process that do not stop it. They cannot
// lose power, so it need not sync.
var common = sync.OnceValues(func() (*Server, error) { return Start("", "fsync = off", "shared_buffers = 32MB") })

// URL returns that of a new, empty database. Without PostgreSQL it skips the test,
// or fails it if CI is true.
func URL(t testing.TB) string {
	t.Helper()
	server, err := common()
	check(t, err)
	url, err := server.NewDatabase(t.Context())
	check(t, err)
	return url
}

// Chosen is URL if WAYBILL_TEST_STORE is "postgres", and otherwise "", for SQLite.
// It lets one suite run on either store.
func Chosen(t testing.TB) string {
	t.Helper()
	if os.Getenv("WAYBILL_TEST_STORE") != "postgres" {
		return ""
	}
	return URL(t)
}

// Own starts a server for one test, which may stop and start it.
func Own(t testing.TB, settings ...string) *Server {
	t.Helper()
	server, err := Start("", settings...)
	check(t, err)
	t.Cleanup(func() { check(t, server.Close()) })
	return server
}

func check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
}
