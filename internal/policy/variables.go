package policy

import (
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/waybill-gateway/waybill/internal/chain"
)

// variableTypes returns the variables that every expression has, and own.
//
// Each field of a principal is a variable with a dot in its name. So a misspelt
// one does not compile, and has() cannot turn unknown groups into a known false.
func variableTypes(own []string) map[string]*cel.Type {
	jsonObject := cel.MapType(cel.StringType, cel.DynType)
	variables := map[string]*cel.Type{"name": cel.StringType, "operation": cel.StringType, "now": cel.TimestampType}
	for _, end := range []string{"subject.", "actor."} {
		for _, name := range []string{"issuer", "subject", "provider", "kind"} {
			variables[end+name] = cel.StringType
		}
		variables[end+"groups"] = cel.ListType(cel.StringType)
		variables[end+"claims"] = jsonObject
	}
	for _, name := range own {
		switch name {
		case "arguments", "message", "metadata":
			variables[name] = jsonObject
		default:
			variables[name] = cel.StringType
		}
	}
	return variables
}

// An activation gives CEL a call's variables. One that is unknown is left
// unresolved, which fails every part of an expression that depends on it.
type activation Call

func (*activation) Parent() cel.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	switch name {
	case "name":
		return types.String(a.Target.Name), a.whole(PartialName)
	case "operation":
		return a.text(a.Operation, PartialOperation)
	case "now":
		return types.Timestamp{Time: a.Time.UTC()}, !a.Time.IsZero()
	case "skill":
		return a.text(a.Facts.Skill, PartialSkill)
	case "action":
		return a.text(a.Facts.Action, PartialAction)
	case "resource":
		return a.text(a.Facts.Resource, PartialResource)
	case "arguments":
		return a.input(name, &a.arguments)
	case "message":
		return a.input(name, &a.message)
	case "metadata":
		return a.input(name, &a.metadata)
	}
	if name, ok := strings.CutPrefix(name, "subject."); ok {
		return principalVariable(a.Subject, name)
	}
	if name, ok := strings.CutPrefix(name, "actor."); ok {
		return principalVariable(a.Actor, name)
	}
	return nil, false
}

func knownText(text string) (any, bool) { return types.String(text), text != "" }

func (a *activation) text(text string, which Partial) (any, bool) {
	return types.String(text), a.whole(which) && text != ""
}

// whole reports whether all of a text is given, and notes the lack if not.
func (a *activation) whole(which Partial) bool {
	a.lackedInput = a.lackedInput || a.Partial&which != 0
	return a.Partial&which == 0
}

// input parses one of the call's JSON variables into parsed, the first time.
func (a *activation) input(name string, parsed *ref.Val) (any, bool) {
	if *parsed == nil {
		*parsed = types.OptionalNone
		if a.Input != nil {
			if text := a.Input(name); text != nil {
				*parsed = parseInput((*Call)(a), text)
			}
		}
	}
	if *parsed == types.OptionalNone {
		a.lackedInput = true
	} else if types.IsError(*parsed) {
		a.gaveUp = true
	}
	value, isObject := (*parsed).(*object)
	return value, isObject
}

func principalVariable(principal *chain.Principal, name string) (any, bool) {
	switch name {
	case "issuer":
		return knownText(principal.Issuer)
	case "subject":
		return knownText(principal.Subject)
	case "provider":
		return knownText(principal.Provider)
	case "kind":
		if principal.IsClient() {
			return knownText("") // Unknown binds a deny and not an allow, as clientKind does.
		}
		return knownText(principal.Kind)
	case "groups":
		return types.NewStringList(types.DefaultTypeAdapter, principal.Groups), principal.Groups != nil
	case "claims":
		return claimAdapter{}.NativeToValue(principal.Claims), true
	default:
		return nil, false
	}
}
