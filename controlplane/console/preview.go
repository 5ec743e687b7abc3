package console

import (
	"cmp"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/resource"
)

const (
	// recent is how far back a policy is tried.
	recent      = 7 * 24 * time.Hour
	groupsShown = 50
)

// A preview is what saving or deleting a policy would do.
type preview struct {
	*waybillv1.ReplayReceiptsResponse
	// Place is the bridge or server whose calls were tried, or empty if all were.
	Place  string
	Cutoff *cutoff
	Lines  []diffLine
	// Unlisted counts the changed calls that are in none of the groups.
	Unlisted int64
	Further  bool
}

type diffLine struct{ Class, Text string }

// Fingerprint comes back with the form, so that only the policy that was previewed is saved.
func (e *editor) Fingerprint() string {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(e.resource)
	return receipt.Digest(encoded)
}

// preview tries a change to a policy, or with no After its deletion, on recent calls.
func (v *visit) preview(change *waybillv1.Difference) (*preview, error) {
	p := &preview{Place: placeOf(change), Further: v.r.Form.Has("further")}
	proposal := new(waybillv1.Proposal)
	if after := change.GetAfter(); after != nil {
		proposal.Resources = []*waybillv1.Resource{resource.WithVersion(after, 0)}
	} else {
		proposal.DeletedPolicies = []string{resource.Ref(change.GetBefore()).Name}
	}
	reports := apiclient.Messages(v.api.policies.ReplayReceipts(v.ctx, &waybillv1.ReplayReceiptsRequest{
		Proposal:  proposal,
		Filter:    &waybillv1.ReceiptFilter{Target: p.Place, Since: timestamppb.New(v.config.Now().Add(-recent))},
		TimeLimit: readTime(p.Further),
	}))
	for report, err := range reports {
		if err != nil {
			return nil, err
		}
		p.ReplayReceiptsResponse = report
	}
	p.Groups, p.Unlisted = p.Groups[:min(len(p.Groups), groupsShown)], p.GetFlipped()+p.GetUntold()
	for _, group := range p.GetGroups() {
		p.Unlisted -= group.GetCalls()
	}
	p.Cutoff = v.cutoffOf(p.GetCoverage())
	var err error
	p.Lines, err = diffLines(change)
	return p, err
}

// placeOf returns the bridge or server that a policy is confined to both before and
// after a change, if any. No other's calls can flip, so the time goes on its own.
func placeOf(change *waybillv1.Difference) string {
	place := func(r *waybillv1.Resource) string {
		target := r.GetPolicy().GetTarget()
		return cmp.Or(target.GetBridge(), target.GetServer())
	}
	before, after := cmp.Or(change.GetBefore(), change.GetAfter()), cmp.Or(change.GetAfter(), change.GetBefore())
	if place(before) != place(after) {
		return ""
	}
	return place(before)
}

// diffLines returns a resource's YAML, with what would go and what would come marked.
func diffLines(difference *waybillv1.Difference) (lines []diffLine, err error) {
	var texts [2]string
	for i, r := range []*waybillv1.Resource{difference.GetBefore(), difference.GetAfter()} {
		if r != nil {
			if texts[i], err = yamlText(resource.WithVersion(r, 0)); err != nil {
				return nil, err
			}
		}
	}
	const wholeText = 1000 // lines of context
	diff, err := udiff.ToUnifiedDiff("", "", texts[0], udiff.Lines(texts[0], texts[1]), wholeText)
	for _, hunk := range diff.Hunks {
		for _, line := range hunk.Lines {
			lines = append(lines, diffLine{line.Kind.String(), strings.TrimSuffix(line.Content, "\n")})
		}
	}
	return lines, err
}
