package policy

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"math"
	"math/big"
	"strconv"
	"sync"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

const (
	// maxExactFloat is where float64 stops holding every whole number.
	maxExactFloat = 1 << 53
	// maxExactLiteral bounds the arithmetic that one number can ask for.
	maxExactLiteral = 64
	// maxValues bounds a variable's memory, where three bytes of JSON can take a hundred.
	maxValues = 1 << 17
)

var errTooManyValues = errors.New("too many values")

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// parseInput reads a JSON variable in one pass. If any of it cannot be read
// exactly, the whole is an error value, because CEL skips over errors in a list.
func parseInput(call *Call, text []byte) ref.Val {
	decoder := decoders.Get().(*jsontext.Decoder)
	source := bytes.NewBuffer(text) // which the decoder reads in place
	decoder.Reset(source)
	value, err := (&parser{call: call, decoder: decoder}).value()

	*source = bytes.Buffer{} // so that the pool does not keep the request alive
	decoder.Reset(source)
	decoders.Put(decoder)
	if err != nil {
		return types.NewErr("unreadable input")
	}
	return value
}

// A parser keeps at most maxValues. A member that would take it past that is left
// out, so that a long list spoils only the expressions that read it.
type parser struct {
	call    *Call
	decoder *jsontext.Decoder
	kept    int
}

func (p *parser) value() (ref.Val, error) {
	token, err := p.decoder.ReadToken()
	if p.kept++; err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return p.object()
	case '[':
		return p.array()
	case '"':
		return types.String(token.String()), nil
	case '0':
		return parseNumber(token.String())
	case 't', 'f':
		return types.Bool(token.Bool()), nil
	default:
		return types.NullValue, nil
	}
}

func (p *parser) object() (ref.Val, error) {
	parsed := &object{call: p.call}
	for p.decoder.PeekKind() != '}' {
		if p.kept >= maxValues {
			return nil, p.skipTo('}')
		}
		token, err := p.decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		next, before := member{key: token.String()}, p.kept
		if next.value, err = p.value(); errors.Is(err, errTooManyValues) {
			next.value, p.kept = leftOut, before+1
		} else if err != nil {
			return nil, err
		}
		parsed.members = append(parsed.members, next)
	}
	_, err := p.decoder.ReadToken()
	return parsed, err
}

func (p *parser) array() (ref.Val, error) {
	var items []ref.Val
	for p.decoder.PeekKind() != ']' {
		if p.kept >= maxValues {
			return nil, p.skipTo(']')
		}
		item, err := p.value()
		if errors.Is(err, errTooManyValues) {
			return nil, p.skipTo(']')
		} else if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := p.decoder.ReadToken()
	return types.NewRefValList(types.DefaultTypeAdapter, items), err
}

// skipTo passes over the rest of an object or an array that has too many values.
func (p *parser) skipTo(end jsontext.Kind) error {
	for p.decoder.PeekKind() != end {
		if err := p.decoder.SkipValue(); err != nil {
			return err
		}
	}
	_, err := p.decoder.ReadToken()
	return cmp.Or(err, errTooManyValues)
}

// parseNumber gives an exact integer for a whole number that fits 64 bits,
// however it is written, so that 4711.0 and 4.711e3 cannot pass for other ids.
func parseNumber(literal string) (ref.Val, error) {
	if whole, err := strconv.ParseInt(literal, 10, 64); err == nil {
		return types.Int(whole), nil
	}
	rounded, _ := strconv.ParseFloat(literal, 64) // an infinity if out of range
	if size := math.Abs(rounded); size < maxExactFloat || size > math.MaxUint64 {
		return roundedNumber(rounded), nil
	}
	if len(literal) > maxExactLiteral {
		return nil, errors.New("number too long to read exactly")
	}
	exact, ok := new(big.Rat).SetString(literal)
	switch {
	case ok && exact.IsInt() && exact.Num().IsInt64():
		return types.Int(exact.Num().Int64()), nil
	case ok && exact.IsInt() && exact.Num().IsUint64():
		return types.Uint(exact.Num().Uint64()), nil
	default:
		return types.Double(rounded), nil
	}
}

// roundedNumber gives an int where a float64 is certain to stand for one.
func roundedNumber(number float64) ref.Val {
	if number == math.Trunc(number) && math.Abs(number) < maxExactFloat {
		return types.Int(number)
	}
	return types.Double(number)
}
