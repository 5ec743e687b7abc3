// Package must stops a test at an error that it is not about.
package must

import "testing"

// Do panics with err, unless it is nil.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}

// Get returns value, or panics with err.
func Get[T any](value T, err error) T {
	Do(err)
	return value
}

// Succeed is Do that fails only t, so it is for the goroutine that runs the test.
func Succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
