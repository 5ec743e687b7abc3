// Package must stops a test at an error that it is not about.
package must

import "testing"

// Get returns value, or panics with err.
func Get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Succeed ends a test if err is not nil.
func Succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
