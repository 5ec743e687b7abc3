package console

import (
	"fmt"
	"net/http"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const rowsPerPage = 50

type eventLogView struct {
	Search *search
	Chart  *chart
	*waybillv1.ListReceiptsResponse
	// Live has the page fetch its rows and its chart again and again. Older is set past the first page.
	Live, Older bool
}

func (v *visit) eventLog() error {
	query := v.r.Form
	if untidy(query) {
		return v.redirect(linkWith("receipts", query))
	}
	s, err := v.readSearch("receipts", "page", "live", "only")
	if err != nil {
		return err
	}
	view := eventLogView{Search: s, Live: query.Has("live"), Older: query.Has("page"), ListReceiptsResponse: new(waybillv1.ListReceiptsResponse)}
	if s.Invalid {
		return v.render(http.StatusBadRequest, "event-log", "Event log", view)
	}
	if query.Get("only") != "chart" {
		request := &waybillv1.ListReceiptsRequest{Filter: s.filter, PageSize: rowsPerPage, PageToken: query.Get("page")}
		if view.ListReceiptsResponse, err = v.api.receipts.ListReceipts(v.ctx, request); err != nil {
			return err
		}
	}
	if query.Get("only") != "rows" {
		counted, err := v.api.activity.CountDecisions(v.ctx, &waybillv1.CountDecisionsRequest{Filter: s.filter})
		if err != nil {
			return err
		}
		view.Chart = drawChart(counted, s)
		view.Chart.Cutoff = v.cutoffOf(counted.GetCoverage())
	}
	return v.show("event-log", "Event log", view)
}

// A chart has a bar for each period. Its lengths are in percent.
type chart struct {
	Bars            []bar
	Ticks           []string
	Step            string
	Top             int64
	Allowed, Denied int64
	Cutoff          *cutoff
}

type bar struct {
	*waybillv1.Period
	Link                    string
	X, Width                percent
	AllowedY, AllowedHeight percent
	DeniedY, DeniedHeight   percent
}

type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

func drawChart(counted *waybillv1.CountDecisionsResponse, s *search) *chart {
	periods, step := counted.GetPeriods(), counted.GetStep().AsDuration()
	c := &chart{Step: strings.TrimPrefix(spanText(step), "1 ")}
	if counted.GetCoverage().GetReceipts() == 0 {
		return c
	}
	for _, p := range periods {
		c.Allowed, c.Denied, c.Top = c.Allowed+p.GetAllowed(), c.Denied+p.GetDenied(), max(c.Top, p.GetAllowed()+p.GetDenied())
	}
	// One denial among a million allows must still be seen.
	const least = 2
	height := func(n int64) percent { return max(percent(n)*(100-least)/percent(c.Top), percent(min(n, 1))*least) }
	slot := 100 / percent(len(periods))
	for i, p := range periods {
		b := bar{
			Period: p, Link: s.Link("receipts", "since", stamp(p.GetStartTime()), "until", stamp(p.GetStopTime())),
			X: slot * (percent(i) + 0.1), Width: slot * 0.8, AllowedHeight: height(p.GetAllowed()), DeniedHeight: height(p.GetDenied()),
		}
		if b.DeniedY, b.AllowedY = 100-b.DeniedHeight, 100-b.DeniedHeight-b.AllowedHeight; b.AllowedY < 100 {
			c.Bars = append(c.Bars, b)
		}
	}
	c.Ticks = []string{timeText(periods[0].GetStartTime()), timeText(periods[len(periods)-1].GetStopTime())}
	return c
}
