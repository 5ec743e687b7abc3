package receipt

import (
	"bytes"
	"compress/flate"
	"fmt"
	"io"
	"sync"
)

// deflaters are pooled because each holds most of a megabyte.
var deflaters = sync.Pool{New: func() any {
	writer, _ := flate.NewWriter(nil, flate.DefaultCompression) // fails only on a bad level
	return writer
}}

func deflate(plain []byte) []byte {
	writer := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(writer)
	var deflated bytes.Buffer
	writer.Reset(&deflated)
	_, _ = writer.Write(plain) // A buffer takes every write.
	_ = writer.Close()
	return deflated.Bytes()
}

func inflate(deflated []byte) ([]byte, error) {
	entry, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(deflated)), maxEntryBytes+1))
	if len(entry) > maxEntryBytes {
		return nil, fmt.Errorf("the entry is over %d bytes", maxEntryBytes)
	}
	return entry, err
}
