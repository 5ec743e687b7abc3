package receipt

import (
	"cmp"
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
