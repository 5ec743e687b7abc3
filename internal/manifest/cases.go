package manifest

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"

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

// ReadCases reads a list of cases: each is a DescribedCall in its JSON form, plus
// `expect` and perhaps `name`.
func ReadCases(name string, in io.Reader) ([]Case, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, &Error{File: name, Message: fmt.Sprintf("more than %d MiB of cases", maxBytes>>20)}
	}
	text, err := decodeText(name, data)
	if err != nil {
		return nil, err
	}
	var cases []Case
	for root, err := range roots(name, text) {
		if err != nil {
			return nil, err
		}
		// Decoding a document at once lets the library bound what its aliases expand to.
		var items []map[string]any
		if !isNull(root) && root.Kind != yaml.SequenceNode {
			return nil, &Error{File: name, Line: root.Line, Message: "must be a list of cases"}
		} else if err := root.Decode(&items); err != nil {
			return nil, &Error{File: name, Message: err.Error()}
		}
		for i, fields := range items {
			one, err := caseOf(fields)
			if err != nil {
				return nil, &Error{File: name, Line: root.Content[i].Line, Message: err.Error()}
			}
			one.Place = fmt.Sprintf("%s:%d", name, root.Content[i].Line)
			cases = append(cases, one)
		}
	}
	if len(cases) == 0 {
		return nil, &Error{File: name, Message: "holds no cases"}
	}
	return cases, nil
}

func caseOf(fields map[string]any) (Case, error) {
	one := Case{Call: new(waybillv1.DescribedCall)}
	if name := fields["name"]; name != nil {
		one.Name = fmt.Sprint(name)
	}
	if one.Expect, _ = fields["expect"].(string); one.Expect != "allow" && one.Expect != "deny" {
		return one, errors.New("expect: must be allow or deny")
	}
	delete(fields, "name")
	delete(fields, "expect")
	data, err := json.Marshal(fields)
	if err != nil {
		return one, err
	}
	return one, protojson.Unmarshal(data, one.Call)
}
