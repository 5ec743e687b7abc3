package console

import (
	"net/http"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	edgesDrawn, edgesListed = 30, 200
	// quickRead keeps a page prompt, and longRead is for one who asks to look further back.
	quickRead, longRead = 80 * time.Millisecond, 10 * time.Second
)

func readTime(further bool) *durationpb.Duration {
	if further {
		return durationpb.New(longRead)
	}
	return durationpb.New(quickRead)
}

type callMapView struct {
	Search   *search
	Coverage *waybillv1.Coverage
	Drawing  *drawing
	Edges    []edge
	// Found is the number of edges, of which not all may be drawn or listed.
	Found   int
	Further bool
}

// An edge is one with the address of its receipts.
type edge struct {
	*waybillv1.Edge
	Link string
}

func (v *visit) callMap() error {
	if untidy(v.r.Form) {
		return v.redirect(linkWith("map", v.r.Form))
	}
	s, err := v.readSearch("map", "further")
	if err != nil {
		return err
	}
	view := callMapView{Search: s, Further: v.r.Form.Has("further")}
	if s.Invalid {
		return v.render(http.StatusBadRequest, "map", "Map", view)
	}
	mapped, err := v.api.activity.MapCalls(v.ctx, &waybillv1.MapCallsRequest{Filter: s.filter, TimeLimit: readTime(view.Further)})
	if err != nil {
		return err
	}
	view.Coverage, view.Found = mapped.GetCoverage(), len(mapped.GetEdges())
	for _, e := range mapped.GetEdges()[:min(view.Found, edgesListed)] {
		pairs := []string{"actor", e.GetActor().GetSubject(), "target", targetText(e.GetTarget())}
		if cutoff := view.Coverage.GetCutoffTime(); cutoff != nil {
			pairs = append(pairs, "since", stamp(cutoff))
		}
		if e.GetAllowed() == 0 {
			pairs = append(pairs, "outcome", receipt.Deny)
		}
		view.Edges = append(view.Edges, edge{e, s.Link("receipts", pairs...)})
	}
	view.Drawing = draw(view.Edges[:min(view.Found, edgesDrawn)], s)
	return v.show("map", "Map", view)
}
