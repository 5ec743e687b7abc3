package console

import (
	"fmt"
	"net/url"
	"slices"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane/console/form"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// A search is a filter on receipts, as a page's query spells it.
type search struct {
	// Path is the page, and Main and More the controls.
	Path string
	Main []*form.Field
	More *form.Field
	// Invalid is set if the filter cannot be used.
	Invalid bool

	filter *waybillv1.ReceiptFilter
	// query has the filter alone.
	query url.Values
}

var placeholders = map[string]string{
	"resource": "Any resource", "involving": "A person, agent or tool", "outcome": "Any", "since": "90m, 7d or a date", "until": "Now",
}

// readSearch reads the filter in a query that may also have a page's own options.
// Anything else is refused, because a misspelt filter would select too much.
func (v *visit) readSearch(path string, options ...string) (*search, error) {
	s := &search{Path: path, filter: new(waybillv1.ReceiptFilter), query: url.Values{}}
	s.More = form.Read(s.filter, v.r.Form, form.Options{Now: v.config.Now()})
	for name := range v.r.Form {
		if !slices.Contains(options, name) && !s.More.Any(func(f *form.Field) bool { return name == f.Name || name == f.Name+"!" }) {
			return nil, refuse(connect.CodeInvalidArgument, fmt.Sprintf("there is no filter named %q", name))
		}
	}
	for _, f := range s.More.Fields {
		if f.Placeholder = placeholders[f.Name]; f.Filled {
			s.query[f.Name], s.query[f.Name+"!"] = []string{f.Text}, []string{f.Exact}
		}
	}
	s.Invalid = s.More.Invalid()
	s.Main = s.More.Pick("resource", "involving", "outcome", "since")
	s.More.Filled = false
	return s, nil
}

// Filtered reports whether anything is set.
func (s *search) Filtered() bool { return len(s.query) > 0 }

// Outcome returns the one that is asked for, if any.
func (s *search) Outcome() string { return s.filter.GetOutcome() }

// Link returns the address of a page with this filter, amended by pairs of names and values.
func (s *search) Link(path string, pairs ...string) string { return linkWith(path, s.query, pairs...) }

// untidy reports whether a query has empty values, as a form sends them.
func untidy(query url.Values) bool {
	for name := range query {
		if query.Get(name) == "" {
			return true
		}
	}
	return false
}
