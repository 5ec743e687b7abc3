package manifest

import (
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v4"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// A Case is a described call, and the outcome that it should have.
type Case struct {
	// Place is its file and line.
	Place, Name string
	// Expect is "allow" or "deny".
	Expect string
	Call   *waybillv1.DescribedCall
}

// ReadCases reads a list of cases as Read does resources. Each is a DescribedCall
// in its JSON form, plus `expect` and perhaps `name`.
func ReadCases(name string, in io.Reader) ([]Case, error) {
	r := reader{ofCases: true}
	switch r.read(name, in); {
	case len(r.errors) > 0:
		return nil, errors.Join(r.errors...)
	case len(r.cases) == 0:
		return nil, &Error{File: name, Message: "holds no cases"}
	}
	return r.cases, nil
}

func (d *decoder) testCase(node *yaml.Node) {
	one := Case{Place: fmt.Sprintf("%s:%d", d.File, node.Line), Call: new(waybillv1.DescribedCall)}
	if node = d.expect(yaml.MappingNode, node, place{}); node == nil {
		return
	}
	var fields []member
	expectation := node
	for _, member := range d.members(node, place{}) {
		switch key := member.key.Value; key {
		case "name":
			one.Name = d.label(member.value, place{path: key})
		case "expect":
			one.Expect, expectation = d.label(member.value, place{path: key}), member.key
		default:
			fields = append(fields, member)
		}
	}
	if one.Expect != "allow" && one.Expect != "deny" {
		d.failf(expectation, place{path: "expect"}, "must be allow or deny, not %q", one.Expect)
	}
	d.fill(one.Call, node, fields)
	d.cases = append(d.cases, one)
}

// label reads text that no policy will be matched against.
func (d *decoder) label(node *yaml.Node, at place) string {
	if node = d.expect(yaml.ScalarNode, node, at); node == nil {
		return ""
	}
	return node.Value
}
