package manifest

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/waybill-gateway/waybill/internal/textfile"
)

type fileFormat int

const (
	unknownFormat fileFormat = iota
	yamlFormat
	jsonFormat
)

func format(name string) fileFormat {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml":
		return yamlFormat
	case ".json", ".jsonl":
		return jsonFormat
	}
	return unknownFormat
}

// decodeText returns data as UTF-8, going by its byte-order mark if it has one.
func decodeText(name string, data []byte) ([]byte, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, &Error{File: name, Message: err.Error()}
	}
	// Files that were joined each bring their own mark.
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))
	for offset := 0; offset < len(text); {
		r, size := utf8.DecodeRune(text[offset:])
		if (r == utf8.RuneError && size == 1) || (unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r)) {
			message := fmt.Sprintf("%q is not text; save the file as UTF-8", text[offset:offset+size])
			return nil, &Error{File: name, Line: lineAt(text, offset), Message: message}
		}
		offset += size
	}
	return text, nil
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:offset], []byte("\n"))
}

var startsAsJSON = regexp.MustCompile(`^[\s\[]*\{\s*"`)

// roots yields a file's documents as YAML nodes, and stops at a syntax error.
// A pipe has no extension to go by, so it is JSON if it starts as JSON does.
func roots(name string, text []byte) iter.Seq2[*yaml.Node, error] {
	if format(name) == jsonFormat || (format(name) == unknownFormat && startsAsJSON.Match(text)) {
		return jsonRoots(name, text)
	}
	return yamlRoots(name, text)
}

func yamlRoots(name string, text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		decoder := yaml.NewDecoder(bytes.NewReader(text))
		for {
			var document yaml.Node
			if err := decoder.Decode(&document); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, yamlError(name, text, err))
				}
				return
			}
			if !yield(document.Content[0], nil) {
				return
			}
		}
	}
}

func yamlError(name string, text []byte, err error) *Error {
	line, message, context := 1, err.Error(), ""
	if fault, ok := errors.AsType[*yaml.LoadError](err); ok {
		line, message = fault.Mark.Line, fault.Message
		if began := fault.ContextMark.Line; began != 0 && began != line {
			context = fmt.Sprintf(" (%s, from line %d)", fault.ContextMsg, began)
		}
	}
	switch {
	case message == "did not find expected alphabetic or numeric character":
		message = `put quotes around a value that starts with "*", "&" or "!"`
	case message == "found character that cannot start any token":
		message += "; indent with spaces, not tabs, and put quotes around a value that starts with @, % or `"
	case strings.HasPrefix(message, "unknown anchor"):
		message += `; an anchor holds only until the next ---, and a pattern that starts with "*" needs quotes`
	}
	message += context
	if offset := bytes.IndexRune(text, '\u00a0'); offset >= 0 {
		message += fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", lineAt(text, offset))
	}
	return &Error{File: name, Line: max(line, 1), Message: "not valid YAML: " + message}
}

// jsonRoots reads any number of JSON values, so JSON Lines too.
func jsonRoots(name string, text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		source := newJSONSource(text)
		for {
			root, err := source.node()
			if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
				yield(nil, jsonError(name, text, syntax))
				return
			}
			// Reading from memory, the only other error is the end of the text.
			if err != nil || !yield(root, nil) {
				return
			}
		}
	}
}

func jsonError(name string, text []byte, syntax *jsontext.SyntacticError) *Error {
	offset, message := min(int(syntax.ByteOffset), len(text)), syntax.Err.Error()
	switch r, _ := utf8.DecodeRune(text[offset:]); r {
	case '/', '#':
		message += "; JSON has no comments, but YAML has"
	case ',':
		message += "; no comma may follow the last item"
	}
	return &Error{File: name, Line: lineAt(text, offset), Message: "not valid JSON: " + message}
}

// A jsonSource turns JSON into YAML nodes.
type jsonSource struct {
	text    []byte
	decoder *jsontext.Decoder
	// line is the line that holds offset.
	line, offset int
}

func newJSONSource(text []byte) *jsonSource {
	// Duplicates are refused later, where both lines are known.
	return &jsonSource{text: text, line: 1, decoder: jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true))}
}

func (s *jsonSource) node() (*yaml.Node, error) {
	token, err := s.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	end := int(s.decoder.InputOffset())
	s.line += bytes.Count(s.text[s.offset:end], []byte("\n"))
	s.offset = end

	node := &yaml.Node{Line: s.line}
	switch token.Kind() {
	case '{':
		node.Kind = yaml.MappingNode
	case '[':
		node.Kind = yaml.SequenceNode
	default:
		node.Kind, node.Value, node.Tag = yaml.ScalarNode, token.String(), tagOf(token)
		if token.Kind() == '"' {
			node.Style = yaml.DoubleQuotedStyle
		}
		return node, nil
	}
	for next := s.decoder.PeekKind(); next != '}' && next != ']'; next = s.decoder.PeekKind() {
		child, err := s.node()
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = s.decoder.ReadToken()
	return node, err
}

func tagOf(scalar jsontext.Token) string {
	switch kind := scalar.Kind(); {
	case kind == '"':
		return "!!str"
	case kind == 'n':
		return "!!null"
	case kind != '0':
		return "!!bool"
	case strings.ContainsAny(scalar.String(), ".eE"):
		return "!!float"
	}
	return "!!int"
}
