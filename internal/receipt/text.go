package receipt

import (
	"cmp"
	"slices"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// ChainText words a chain for people, from its subject to its actor. A display
// name stands beside the subject and never for it, since its owner may choose it.
func ChainText(chain []*waybillv1.Principal) string {
	names := make([]string, len(chain))
	for i, principal := range chain {
		if names[i] = principal.GetSubject(); principal.GetDisplay() != "" {
			names[i] += " (" + principal.GetDisplay() + ")"
		}
	}
	return strings.Join(names, " > ")
}

// TargetText words a target for people, as in "tool tickets/close_incident".
func TargetText(target *waybillv1.Target) string {
	path := cmp.Or(target.GetBridge(), target.GetServer())
	if path != "" && target.GetName() != "" {
		path += "/"
	}
	return strings.TrimSpace(target.GetAccessType() + " " + path + target.GetName())
}

// InChain reports whether a principal could be any link of a chain. One person may
// have accounts at two issuers, or an address in two spellings, so any name in
// common is enough.
func InChain(principal *waybillv1.Principal, chain []*waybillv1.Principal) bool {
	isName := func(name string) bool {
		return name != "" && (strings.EqualFold(name, principal.GetSubject()) || strings.EqualFold(name, principal.GetDisplay()))
	}
	return slices.ContainsFunc(chain, func(link *waybillv1.Principal) bool { return isName(link.GetSubject()) || isName(link.GetDisplay()) })
}
