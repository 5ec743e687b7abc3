package policy

import (
	"fmt"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// costLimit bounds one evaluation, in CEL's units: about one for each operation
// and for each ten bytes of text read.
const costLimit = 1_000_000

// sizeCosts charges by size where CEL would charge one unit: for the length of a
// string, and for calls on JSON values, whose overload the checker cannot choose.
type sizeCosts struct{}

func (sizeCosts) CallCost(function, overload string, args []ref.Val, _ ref.Val) *uint64 {
	if overload != "" && function != overloads.Size {
		return nil
	}
	var units uint64
	for _, arg := range args {
		if text, ok := arg.(types.String); ok {
			units += uint64(len(text) / 10)
		} else if list, ok := arg.(traits.Lister); ok && function == operators.In {
			units += uint64(list.Size().(types.Int))
		}
	}
	if units == 0 {
		return nil
	}
	return new(units)
}

// products are the functions whose work is the size of their receiver times that
// of one operand, given here by its place after the receiver.
var products = map[string]int{
	"distinct": 0,
	"hasAll":   1, "hasAny": 1, "hasExactly": 1, "hasOnly": 1,
	"indexOf": 1, "lastIndexOf": 1, "join": 1, "matches": 1,
	"replace": 2,
}

// checkProducts refuses a product of two sizes that a caller chooses. CEL charges
// for a function only once it has returned, which would be too late.
func checkProducts(root ast.NavigableExpr) error {
	for _, call := range ast.MatchDescendants(root, ast.KindMatcher(ast.CallKind)) {
		function, operands := call.AsCall().FunctionName(), call.Children()
		if place, ok := products[function]; ok && place < len(operands) && mayBeLarge(operands[0]) && mayBeLarge(operands[place]) {
			return fmt.Errorf("%s() could take quadratic time on what a caller sends; use a constant operand, or all() or exists()", function)
		}
	}
	return nil
}

// mayBeLarge reports whether a value depends on more than constants and principals.
func mayBeLarge(operand ast.NavigableExpr) bool {
	return slices.ContainsFunc(ast.MatchDescendants(operand, ast.KindMatcher(ast.IdentKind)), func(variable ast.NavigableExpr) bool {
		return !strings.HasPrefix(variable.AsIdent(), "subject.") && !strings.HasPrefix(variable.AsIdent(), "actor.")
	})
}
