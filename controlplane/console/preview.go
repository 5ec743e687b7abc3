package console

import (
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/resource"
)

const (
	// recent is how far back a policy is tried.
	recent      = 7 * 24 * time.Hour
	groupsShown = 50
)

// A preview is what saving a policy would do.
type preview struct {
	*waybillv1.ReplayReceiptsResponse
	// Fingerprint comes back with the form. Only the policy that was previewed is saved.
	Fingerprint string
	Lines       []diffLine
	// Unlisted counts the changed calls that are in none of the groups.
	Unlisted int64
	Further  bool
}

type diffLine struct{ Class, Text string }

func fingerprint(r *waybillv1.Resource) string {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(r)
	return receipt.Digest(encoded)
}

func (v *visit) preview(r *waybillv1.Resource, difference *waybillv1.Difference) (*preview, error) {
	p := &preview{Fingerprint: fingerprint(r), Further: v.r.PostForm.Has("further")}
	stream, err := v.api.policies.ReplayReceipts(v.ctx, &waybillv1.ReplayReceiptsRequest{
		Proposal:  &waybillv1.Proposal{Resources: []*waybillv1.Resource{r}},
		Filter:    &waybillv1.ReceiptFilter{Since: timestamppb.New(v.config.Now().Add(-recent))},
		TimeLimit: readTime(p.Further),
	})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for stream.Receive() {
		p.ReplayReceiptsResponse = stream.Msg()
	}
	if err := stream.Err(); err != nil {
		return nil, err
	}
	p.Groups, p.Unlisted = p.Groups[:min(len(p.Groups), groupsShown)], p.GetFlipped()+p.GetUntold()
	for _, group := range p.GetGroups() {
		p.Unlisted -= group.GetCalls()
	}
	p.Lines, err = diffLines(difference)
	return p, err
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
