package console

import (
	"net/http"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const edgesDrawn, edgesListed = 30, 200

type callMapView struct {
	Search   *search
	Receipts int64
	Cutoff   *cutoff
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
	coverage := mapped.GetCoverage()
	view.Receipts, view.Cutoff, view.Found = coverage.GetReceipts(), v.cutoffOf(coverage), len(mapped.GetEdges())
	for _, e := range mapped.GetEdges()[:min(view.Found, edgesListed)] {
		pairs := []string{"actor", e.GetActor().GetSubject(), "target", targetText(e.GetTarget())}
		if view.Cutoff != nil {
			pairs = append(pairs, "since", stamp(coverage.GetCutoffTime()))
		}
		if e.GetAllowed() == 0 {
			pairs = append(pairs, "outcome", receipt.Deny)
		}
		view.Edges = append(view.Edges, edge{e, s.Link("receipts", pairs...)})
	}
	view.Drawing = draw(view.Edges[:min(view.Found, edgesDrawn)], s)
	return v.show("map", "Map", view)
}
