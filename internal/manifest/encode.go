package manifest

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

// JSON returns a resource as one line that Parse reads back, safe for a terminal.
func JSON(r *waybillv1.Resource) ([]byte, error) {
	if resource.Spec(r) == nil {
		return nil, errors.New("this version of Waybill does not know the resource's kind")
	}
	spec, err := protojson.Marshal(resource.Spec(r))
	if err != nil {
		return nil, err
	}
	line := jsontext.Value(fmt.Appendf(nil, `{"kind":%q`, resource.Ref(r).Kind))
	if len(spec) > len("{}") {
		line = append(line, ',')
	}
	line = append(line, spec[1:]...)
	if err := line.Compact(); err != nil {
		return nil, err
	}
	return append(termtext.JSON(line), '\n'), nil
}

// YAML returns a resource as one document that Parse reads back, safe for a
// terminal. Several are joined with "---\n".
func YAML(r *waybillv1.Resource) ([]byte, error) {
	line, err := JSON(r)
	if err != nil {
		return nil, err
	}
	root, err := newJSONSource(line).node()
	if err != nil {
		return nil, err
	}
	setStyle(root)
	// A folded line would hide a value from grep, and spread one change over several lines of a diff.
	text, err := yaml.Dump(root, yaml.WithV3Defaults(), yaml.WithIndent(2), yaml.WithLineWidth(-1))
	if err != nil {
		return nil, err
	}
	// Invisible characters are now all in double quotes, where YAML has JSON's escapes.
	return termtext.JSON(text), nil
}

// needsQuotes matches the strings that the encoder's own choice of style would
// not bring back (the merge key, and a block that starts with white space) or would
// make hard to read (CEL that starts with a quote).
var needsQuotes = regexp.MustCompile(`^(<<$|[\s'])`)

func setStyle(node *yaml.Node) {
	isNested := func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode }
	switch {
	case node.Kind == yaml.SequenceNode && !slices.ContainsFunc(node.Content, isNested):
		node.Style = yaml.FlowStyle
	case termtext.Lines(node.Value) != node.Value || needsQuotes.MatchString(node.Value) || pasted.MatchString(node.Value):
		node.Style = yaml.DoubleQuotedStyle
	default:
		node.Style = 0
	}
	for _, child := range node.Content {
		setStyle(child)
	}
}
