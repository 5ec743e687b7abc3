package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
)

// An expression is a compiled `when`, fact or entry of `show`.
type expression struct {
	// hash names source in Settled.
	source, hash           string
	program                cel.Program
	readsFacts, readsInput bool
}

// language is CEL as policies speak it, before any variable is declared.
var language = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		ext.Strings(),
		ext.Lists(),
		cel.OptionalTypes(),
		cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
	)
})

// A dialect is the language with the variables of one kind of expression.
type dialect struct {
	variables map[string]*cel.Type
	result    *cel.Type
	env       func() (*cel.Env, error)
}

func newDialect(result *cel.Type, own ...string) *dialect {
	d := &dialect{variables: variableTypes(own), result: result}
	d.env = sync.OnceValues(func() (*cel.Env, error) {
		env, err := language()
		if err != nil {
			return nil, err
		}
		var options []cel.EnvOption
		for name, kind := range d.variables {
			options = append(options, cel.Variable(name, kind))
		}
		return env.Extend(options...)
	})
	return d
}

// The dialects of conditions, shown values and facts, by access type.
var (
	conditionDialects = map[string]*dialect{
		AccessAgent:    newDialect(cel.BoolType, "skill", "action", "resource", "message", "metadata"),
		AccessTool:     newDialect(cel.BoolType, "skill", "action", "resource", "arguments"),
		AccessPrompt:   newDialect(cel.BoolType, "skill", "action", "resource", "arguments"),
		AccessResource: newDialect(cel.BoolType, "skill", "action", "resource"),
	}
	showDialects = map[string]*dialect{
		AccessAgent:  newDialect(cel.DynType, "message", "metadata"),
		AccessTool:   newDialect(cel.DynType, "arguments"),
		AccessPrompt: newDialect(cel.DynType, "arguments"),
	}
	factDialects = map[string]*dialect{
		AccessAgent: newDialect(cel.StringType, "message", "metadata"),
		AccessTool:  newDialect(cel.StringType, "skill", "arguments"),
	}
)

func (d *dialect) compile(source string) (*expression, error) {
	if d == nil {
		return nil, errors.New("this access type takes no such expression")
	}
	env, err := d.env()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, d.describe(issues.Errors()[0])
	}
	if got := checked.OutputType(); d.result != cel.DynType && !got.IsExactType(d.result) && !got.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("must give a %s, not %s", d.result, got)
	}

	root := ast.NavigateAST(checked.NativeRep())
	if err := checkProducts(root); err != nil {
		return nil, err
	}

	sum := sha256.Sum256([]byte(source))
	e := &expression{source: source, hash: hex.EncodeToString(sum[:16])}
	for _, variable := range ast.MatchDescendants(root, ast.KindMatcher(ast.IdentKind)) {
		switch name := strings.TrimPrefix(variable.AsIdent(), "."); name {
		case "skill", "action", "resource":
			e.readsFacts = true
		case "arguments", "message", "metadata":
			e.readsInput = true
		case "subject.claims", "actor.claims":
			if !isLookedUpIn(variable) {
				return nil, fmt.Errorf("%s can only be read one claim at a time, as in %[1]s.email", name)
			}
		}
	}
	if e.program, err = env.Program(checked, cel.EvalOptions(cel.OptOptimize), cel.CostTracking(sizeCosts{}), cel.CostLimit(costLimit)); err != nil {
		return nil, err
	}
	return e, nil
}

// describe words a compiler's error on one line.
func (d *dialect) describe(issue *cel.Error) error {
	message := strings.TrimSuffix(issue.Message, " (in container '')")
	if strings.HasPrefix(message, "undeclared reference") {
		message += "; the variables here are " + strings.Join(slices.Sorted(maps.Keys(d.variables)), ", ")
	}
	return fmt.Errorf("at %d:%d of the expression: %s", issue.Location.Line(), issue.Location.Column()+1, message)
}

// isLookedUpIn reports whether a map is used only to look one key up. Counting,
// comparing or ranging over claims would take a missing one for a known absence.
func isLookedUpIn(variable ast.NavigableExpr) bool {
	parent, ok := variable.Parent()
	if !ok || parent.Kind() != ast.CallKind {
		return ok && parent.Kind() == ast.SelectKind
	}
	switch call := parent.AsCall(); call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		return call.Args()[0].ID() == variable.ID()
	case operators.In:
		return call.Args()[1].ID() == variable.ID()
	default:
		return false
	}
}

// evaluate returns the expression's value, or nil if it fails. The error is
// dropped here, because its text may quote the call's arguments.
func (e *expression) evaluate(call *Call) ref.Val {
	call.running, call.lackedInput, call.gaveUp = e, false, false
	value, _, err := e.program.Eval((*activation)(call))
	if err != nil {
		if _, cancelled := errors.AsType[interpreter.EvalCancelledError](err); cancelled {
			call.gaveUp = true
		}
		return nil
	}
	return value
}

// test evaluates a condition. One that fails, or gives no bool, is unknown.
func (e *expression) test(call *Call) truth {
	holds, ok := call.Settled[e.hash]
	if call.lackedInput = false; !ok {
		value, isBool := e.evaluate(call).(types.Bool)
		holds, ok = bool(value), isBool
	}
	switch {
	case !ok:
		return unknown
	case holds:
		return yes
	default:
		return no
	}
}
