// Package manifest reads and writes resource files: YAML or JSON in the proto's
// JSON form plus `kind`. It works from descriptors, so a new kind needs no code.
//
// It refuses what the proto would lose. An empty list or a null reads there as a
// field left out, which would widen a policy.
package manifest

import (
	"errors"
	"fmt"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const (
	// maxBytes bounds the text of one file or folder.
	maxBytes = 16 << 20
	// maxExpandedBytes bounds what that text stands for once aliases are followed.
	maxExpandedBytes = 64 << 20
	// maxDepth bounds nesting, and so ends an alias that contains itself.
	maxDepth = 64
	// maxErrors is how many errors are reported together.
	maxErrors = 20
)

// A Document is one resource and where it was written.
type Document struct {
	Resource *waybillv1.Resource
	File     string
	// lines holds the line of each field path. The empty path is the resource.
	lines map[string]int
}

// Line returns the line of a field in its JSON spelling, such as
// "agents[0].cardUrl". For a field left out it is that of the nearest parent.
func (d Document) Line(field string) int {
	for field != "" && d.lines[field] == 0 {
		field = field[:max(0, strings.LastIndexAny(field, ".["))]
	}
	return d.lines[field]
}

// Locate returns a controller's problem with this resource as an error in its file.
func (d Document) Locate(problem *waybillv1.Problem) *Error {
	return &Error{File: d.File, Line: d.Line(problem.GetField()), Field: problem.GetField(), Message: problem.GetMessage()}
}

// Resources returns the documents' resources, in order.
func Resources(documents []Document) []*waybillv1.Resource {
	resources := make([]*waybillv1.Resource, len(documents))
	for i, document := range documents {
		resources[i] = document.Resource
	}
	return resources
}

// An Error is one thing wrong in a file.
type Error struct {
	File string
	// Line is 0, and Field is empty, where the error has none.
	Line    int
	Field   string
	Message string
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += fmt.Sprintf(":%d", e.Line)
	}
	if e.Field != "" {
		place += ": " + e.Field
	}
	return place + ": " + e.Message
}

// Parse returns the resources in data, which errors will call name. It returns
// all of them or none; the error joins one *Error for each thing wrong.
func Parse(name string, data []byte) ([]Document, error) {
	var r reader
	r.parse(name, data)
	return r.result(name)
}

// A reader gathers the documents and errors of one or more files.
type reader struct {
	// ofCases says that the files hold cases, in place of resources.
	ofCases   bool
	cases     []Case
	documents []Document
	errors    []error
	// size and expanded count towards maxBytes and maxExpandedBytes.
	size, expanded int
	// stopped is set once a limit is passed, and ends all reading.
	stopped bool
}

func (r *reader) parse(name string, data []byte) {
	if r.size += len(data); r.size > maxBytes {
		r.stop(&Error{File: name, Message: fmt.Sprintf("more than %d MiB; give it in parts", maxBytes>>20)})
		return
	}
	text, err := decodeText(name, data)
	if err != nil {
		r.fail(err)
		return
	}
	for root, err := range roots(name, text) {
		if err != nil {
			r.fail(err)
			return
		}
		if r.decode(name, root); r.stopped {
			return
		}
	}
}

func (r *reader) fail(err error) {
	if len(r.errors) == maxErrors {
		r.stop(errors.New("too many errors"))
	} else if !r.stopped {
		r.errors = append(r.errors, err)
	}
}

func (r *reader) stop(err error) {
	if !r.stopped {
		r.errors, r.stopped = append(r.errors, err), true
	}
}

func (r *reader) result(name string) ([]Document, error) {
	switch {
	case len(r.errors) > 0:
		return nil, errors.Join(r.errors...)
	case len(r.documents) == 0:
		return nil, &Error{File: name, Message: "holds no resources"}
	}
	return r.documents, nil
}
