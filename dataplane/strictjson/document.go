// Package strictjson reads JSON that no two parsers can read differently, and
// edits it without touching any other byte.
//
// Look-ups chain, and the first that goes wrong is kept by the Document:
//
//	task := doc.Root().Get("message").Get("taskId").Text()
//	if err := doc.Err(); err != nil { ... }
//
// Only the objects that are looked into are indexed, so memory does not grow with
// the number of values in a text.
package strictjson

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"math"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// MaxDepth is how deep objects and arrays may nest.
const MaxDepth = 128

// A Document is one valid JSON text, with the edits asked of it so far. It is
// not safe for concurrent use.
type Document struct {
	data    []byte
	reason  receipt.Reason
	root    Value
	err     error
	splices []splice
	// spare is room for the members of the next objects to be indexed.
	spare []member
	// ends maps the start of each large object or array to its end, so that a
	// look-up does not scan again what the one above it has scanned.
	ends map[int]int
}

// Parse refuses duplicate keys, invalid UTF-8, more than MaxDepth or MaxMembers, and
// anything after the value. Every error of the document is a *receipt.Refusal
// for the given reason, and quotes nothing from data, which it keeps but never changes.
func Parse(data []byte, reason receipt.Reason) (*Document, error) {
	return parse(data, reason, jsontext.Value.IsValid)
}

// ParseEncoded is Parse for what one of the gateway's own encoders has just written,
// which is valid and has no duplicate key. It checks only the limits.
func ParseEncoded(data []byte, reason receipt.Reason) (*Document, error) {
	return parse(data, reason, func(jsontext.Value, ...jsontext.Options) bool { return true })
}

func parse(data []byte, reason receipt.Reason, isValid func(jsontext.Value, ...jsontext.Options) bool) (*Document, error) {
	if len(data) > math.MaxInt32 {
		return nil, receipt.Refuse(reason, "the JSON is over 2 GiB")
	}
	if isTooWide(data) {
		return nil, receipt.Refuse(reason, "a JSON object, with those around it, has over %d members", MaxMembers)
	}
	if !isValid(data) {
		return nil, explain(data, reason)
	}
	start := skipSpace(data, 0)
	end := start + len(bytes.TrimSpace(data))
	doc := &Document{data: data, reason: reason}
	// Counting brackets is far quicker than following them, and mostly enough.
	if kinds[data[start]] >= Array && bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) > MaxDepth && doc.skipNested(start, MaxDepth) < 0 {
		return nil, receipt.Refuse(reason, "the JSON nests deeper than %d levels", MaxDepth)
	}
	doc.root = doc.value(place{0, int32(start), int32(end)})
	return doc, nil
}

// explain says why data is invalid. The decoder's own words would quote it.
func explain(data []byte, reason receipt.Reason) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	_, err := decoder.ReadValue()
	offset := decoder.InputOffset()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset = syntax.ByteOffset
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return receipt.Refuse(reason, "the JSON has a duplicate key at byte %d", offset)
	}
	return receipt.Refuse(reason, "not valid JSON in UTF-8, at byte %d", offset)
}

// Root returns the top-level value.
func (d *Document) Root() Value {
	return d.root
}

// Err returns the first look-up that met a wrong type or an ambiguous key.
// Nothing read from the document counts until Err has returned nil.
func (d *Document) Err() error {
	return d.err
}

func (d *Document) fail(format string, args ...any) {
	if d.err == nil {
		d.err = receipt.Refuse(d.reason, format, args...)
	}
}

// Quote returns text as a JSON string. Invalid UTF-8 becomes U+FFFD.
func Quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+2), text)
	return quoted
}
