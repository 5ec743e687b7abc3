package console

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/internal/termtext"
)

//go:embed templates static
var files embed.FS

// templates are parsed at the first visit, so that a process that has none pays nothing.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(templateFunctions()).ParseFS(files, "templates/*.html"))
})

// A frame is what surrounds a page.
type frame struct {
	Title, Notice, FormToken string
	Body                     template.HTML
	Visitor, Role            string
	Menu                     []menuSection
}

type menuSection struct {
	Title string
	Items []tab
}

// A tab is one of a set of links.
type tab struct {
	Title, Link string
	Current     bool
}

// A view is what a page's template is given.
type view struct {
	Title, FormToken         string
	SignedIn, Admin, Auditor bool
	Page                     any
}

// notices follow a change.
var notices = map[string]string{
	"saved":    "Saved. It is in force on every replica.",
	"deleted":  "Deleted.",
	"approved": "Approved. The caller can now repeat the call.",
	"denied":   "Denied.",
	"ended":    "The grant has ended.",
	"lifted":   "Lifted. Chains that began before now stay barred.",
}

// done moves on to a page that shows a notice. The address is good only in this
// session, so that nobody's link can tell an approver that a request was denied.
func (v *visit) done(path, notice string) error {
	return v.redirect(link(path, "done", v.session.mark(notice)))
}

func (v *visit) notice() string {
	mark := v.r.Form.Get("done")
	for name, text := range notices {
		if mark != "" && mark == v.session.mark(name) {
			return text
		}
	}
	return ""
}

// render answers with the template of a name, in the frame.
func (v *visit) render(status int, name, title string, page any) error {
	f := frame{Title: termtext.Line(title), FormToken: v.session.mark(formTokenField)}
	var body, whole strings.Builder
	if err := templates().ExecuteTemplate(&body, name+".html", view{f.Title, f.FormToken, v.caller != nil, v.isAdmin(), v.isAuditor(), page}); err != nil {
		return err
	}
	if f.Body = template.HTML(body.String()); v.caller != nil {
		f.Visitor, f.Role, f.Menu, f.Notice = v.caller.GetAuthor(), v.role(), v.menu(), v.notice()
	}
	if err := templates().ExecuteTemplate(&whole, "frame.html", f); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	// Escaping keeps callers' text from being markup. This keeps it from hiding, or reordering its neighbours.
	_, _ = io.WriteString(v.w, termtext.Lines(whole.String()))
	return nil
}

func (v *visit) show(name, title string, page any) error {
	return v.render(http.StatusOK, name, title, page)
}

func (v *visit) role() string {
	switch {
	case v.isAdmin():
		return "Admin"
	case v.isAuditor():
		return "Auditor, read-only"
	}
	return "No role"
}

func (v *visit) menu() []menuSection {
	item := func(title, path string) tab {
		return tab{title, link(path), strings.HasPrefix(v.r.URL.Path+"/", Root+path+"/")}
	}
	access := []tab{item("Requests", "requests"), item("Grants", "grants")}
	if !v.isAuditor() {
		return []menuSection{{"Access", access}}
	}
	var resources []tab
	for _, k := range kinds {
		resources = append(resources, item(k.Title, k.Path))
	}
	return []menuSection{
		{"Activity", []tab{item("Event log", "receipts"), item("Map", "map"), item("Replicas", "replicas")}},
		{"Access", slices.Concat(access, []tab{item("Revocations", "revocations")})},
		{"Configuration", resources},
	}
}

type failure struct {
	status int
	title  string
}

var failures = map[connect.Code]failure{
	connect.CodeInvalidArgument:    {http.StatusBadRequest, "That cannot be read"},
	connect.CodePermissionDenied:   {http.StatusForbidden, "Not permitted"},
	connect.CodeNotFound:           {http.StatusNotFound, "Not found"},
	connect.CodeAborted:            {http.StatusConflict, "Something changed meanwhile"},
	connect.CodeFailedPrecondition: {http.StatusConflict, "That cannot be done now"},
	connect.CodeResourceExhausted:  {http.StatusTooManyRequests, "Try again shortly"},
	connect.CodeUnavailable:        {http.StatusServiceUnavailable, "Try again shortly"},
}

func failureOf(err error) failure {
	return cmp.Or(failures[connect.CodeOf(err)], failure{http.StatusInternalServerError, "Something went wrong"})
}

// fail answers with an error.
func (v *visit) fail(err error) {
	text := message(err)
	if _, worded := errors.AsType[*connect.Error](err); !worded && v.ctx.Err() == nil {
		v.config.Logger.Error("a console page failed", "route", v.r.Pattern, "error", err)
	}
	if connect.CodeOf(err) == connect.CodeUnauthenticated {
		if v.posted() {
			_ = v.showSignIn(http.StatusUnauthorized, signInView{Next: v.r.Referer(), Notice: "Your session had ended, so nothing was changed. Sign in, and try again."})
		} else {
			_ = v.redirect(link("sign-in", "next", v.r.URL.RequestURI()))
		}
		return
	}
	if f := failureOf(err); v.render(f.status, "error", f.title, text) != nil {
		http.Error(v.w, text, f.status)
	}
}

// message returns as much of an error as is known to be safe to show.
func message(err error) string {
	if worded, ok := errors.AsType[*connect.Error](err); ok {
		return worded.Message()
	}
	return "internal error; the controller's output says more"
}

func staticLink(name string) (string, error) {
	content, err := files.ReadFile("static/" + name)
	digest := sha256.Sum256(content)
	return link("static/"+name, "v", fmt.Sprintf("%x", digest[:6])), err
}
