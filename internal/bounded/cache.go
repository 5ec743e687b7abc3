// Package bounded has a cache that keeps what is used most, up to a limit.
package bounded

import "github.com/maypok86/otter/v2"

// A Cache is safe for concurrent use. It is an interface for the build's sake: with otter's own
// type in a field, every package that imports the field's owner compiles otter anew, for a second each.
type Cache[Key comparable, Value any] interface {
	GetIfPresent(Key) (Value, bool)
	Set(Key, Value) (Value, bool)
}

// NewCache returns a cache whose entries together weigh no more than most.
func NewCache[Key comparable, Value any](most uint64, weigh func(Key, Value) int) Cache[Key, Value] {
	return otter.Must(&otter.Options[Key, Value]{
		MaximumWeight: most,
		Weigher:       func(key Key, value Value) uint32 { return uint32(weigh(key, value)) },
	})
}
