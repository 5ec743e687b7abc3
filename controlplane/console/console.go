// Package console serves the web console. It is a client of the admin API like any
// other: each page calls the API with its visitor's credential, so it can show and do
// only what the visitor may. All that it keeps of its own is who is signed in.
package console

import (
	"cmp"
	"context"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// Root begins the path of every page.
const Root = "/console/"

const (
	// maxFormBytes holds the largest resource, percent-encoded.
	maxFormBytes = 4 << 20
	// maxStrangerBytes is the most that one who has not signed in may post. It holds a JWT.
	maxStrangerBytes = 32 << 10
)

var securityHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin",
	"X-Content-Type-Options":       "nosniff",
}

// Config is what a Console is made of.
type Config struct {
	// API serves the admin API, and checks the credential of each call.
	API http.Handler
	// Enter finds room for a page, limits its body, and has it served. A stranger has no author.
	Enter func(w http.ResponseWriter, r *http.Request, author string, maxBytes int64, serve http.HandlerFunc) error
	// DB keeps the sessions.
	DB *store.DB
	// URL is the controller's, as browsers reach it, or empty if that is not known.
	URL    string
	Logger *slog.Logger
	Now    func() time.Time
}

// A Console is the http.Handler for all that is under Root.
type Console struct {
	config   Config
	sessions sessions
	api      clients
	routes   *http.ServeMux
	origins  http.CrossOriginProtection
}

// New returns a console.
func New(config Config) *Console {
	c := &Console{config: config, sessions: sessions{config.DB, config.Now}, api: newClients(config.API), routes: http.NewServeMux()}
	route := func(method, path string, serve page) { c.routes.Handle(method+" "+Root+path, c.handler(serve)) }
	public := func(method, path string, serve page) { route(method, path, anyone(serve)) }
	private := func(method, path string, serve page) { route(method, path, signedIn(serve)) }
	const get, post = http.MethodGet, http.MethodPost

	c.routes.Handle("GET /{$}", http.RedirectHandler(Root, http.StatusSeeOther))
	route(get, "static/{file}", (*visit).static)
	public(get, "sign-in", (*visit).signInPage)
	public(post, "sign-in", (*visit).signInWithToken)
	public(get, "link", (*visit).followLink)
	public(post, "link", (*visit).followLink)
	public(post, "sign-out", (*visit).signOut)

	private(get, "{$}", (*visit).home)
	private(get, "receipts", (*visit).eventLog)
	private(get, "receipts/{id}", (*visit).receipt)
	private(get, "map", (*visit).callMap)
	private(get, "replicas", (*visit).replicas)

	private(get, "requests", (*visit).requests)
	private(get, "requests/{id}", (*visit).request)
	private(post, "requests/{id}", (*visit).answer)
	private(get, "grants", (*visit).grants)
	private(post, "grants/{id}/delete", (*visit).deleteGrant)
	private(get, "revocations", (*visit).revocations)
	private(get, "revocations/_add", adminOnly((*visit).revoke))
	private(post, "revocations/_add", (*visit).revoke)
	private(post, "revocations/{name}/lift", (*visit).lift)

	for _, k := range kinds {
		private(get, k.Path, k.list)
		private(get, k.Path+"/_add", adminOnly(k.add))
		private(post, k.Path+"/_add", k.save)
		private(get, k.Path+"/{name}", k.show)
		private(get, k.Path+"/{name}/edit", adminOnly(k.edit))
		private(post, k.Path+"/{name}/edit", k.save)
		private(get, k.Path+"/{name}/delete", adminOnly(k.delete))
		private(post, k.Path+"/{name}/delete", k.delete)
	}
	private(get, "", func(*visit) error { return refuse(connect.CodeNotFound, "the console has no such page") })
	return c
}

// Serves reports whether a path is the console's. The controller's bare address leads to it.
func Serves(path string) bool { return path == "/" || strings.HasPrefix(path+"/", Root) }

// RequestPages returns the URL of a request's page, less its id, or "" if the controller's is not known.
func (c *Console) RequestPages() string {
	if c.config.URL == "" {
		return ""
	}
	return c.config.URL + link("requests/")
}

func (c *Console) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	c.routes.ServeHTTP(w, request)
}

// A visit is one request for a page.
type visit struct {
	*Console
	w http.ResponseWriter
	r *http.Request
	// Once the visitor is known, ctx carries their credential to the API.
	ctx     context.Context
	session session
	caller  *waybillv1.GetCallerResponse
}

// A page answers a visit, unless it returns an error.
type page func(*visit) error

func (c *Console) handler(serve page) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range securityHeaders {
			w.Header().Set(name, value)
		}
		v := &visit{Console: c, w: w, r: r, ctx: r.Context()}
		if c.origins.Check(r) != nil {
			v.fail(refuse(connect.CodePermissionDenied, "another site sent this form, so nothing was changed"))
		} else if err := serve(v); err != nil {
			v.fail(err)
		}
	})
}

// anyone serves a page that needs no session.
func anyone(serve page) page {
	return func(v *visit) error { return v.withForm(maxStrangerBytes, serve) }
}

// withForm finds room for a visit, reads its query and its form, and serves it.
func (v *visit) withForm(maxBytes int64, serve page) (failure error) {
	err := v.config.Enter(v.w, v.r.WithContext(v.ctx), v.caller.GetAuthor(), maxBytes, func(w http.ResponseWriter, r *http.Request) {
		v.w, v.r, v.ctx = w, r, r.Context()
		if failure = v.readForm(); failure == nil {
			failure = serve(v)
		}
	})
	return cmp.Or(err, failure)
}

func (v *visit) readForm() error {
	if err := v.r.ParseForm(); connect.CodeOf(err) != connect.CodeUnknown {
		return err // It outgrew its room.
	} else if err != nil {
		return connect.NewError(connect.CodeInvalidArgument, err.Error()).WithCause(err)
	}
	// The API's strings hold only UTF-8.
	for name, values := range v.r.Form {
		if !utf8.ValidString(name + " " + strings.Join(values, " ")) {
			return refuse(connect.CodeInvalidArgument, "a field is not UTF-8 text")
		}
	}
	if !utf8.ValidString(v.r.URL.Path) {
		return refuse(connect.CodeInvalidArgument, "the address is not UTF-8 text")
	}
	return nil
}

// adminOnly spares others a form that the API would refuse. It guards nothing.
func adminOnly(serve page) page {
	return func(v *visit) error {
		if !v.isAdmin() {
			return refuse(connect.CodePermissionDenied, "only an admin can make this change")
		}
		return serve(v)
	}
}

func (v *visit) isAdmin() bool { return slices.Contains(v.caller.GetRoles(), "admin") }

func (v *visit) isAuditor() bool {
	return v.isAdmin() || slices.Contains(v.caller.GetRoles(), "auditor")
}

func (v *visit) posted() bool { return v.r.Method == http.MethodPost }

func (v *visit) home() error {
	if v.isAuditor() {
		return v.redirect(link("receipts"))
	}
	return v.redirect(link("requests"))
}

func (v *visit) static() error {
	name := "static/" + v.r.PathValue("file")
	if _, err := fs.Stat(files, name); err != nil {
		return refuse(connect.CodeNotFound, "the console has no such file")
	}
	// Pages name a file with its digest, so a new release is fetched anew.
	v.w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	http.ServeFileFS(v.w, v.r, files, name)
	return nil
}

func (v *visit) redirect(location string) error {
	http.Redirect(v.w, v.r, location, http.StatusSeeOther)
	return nil
}

// link returns the address of a page, with the pairs of names and values that are not empty.
func link(path string, pairs ...string) string { return linkWith(path, nil, pairs...) }

// linkWith is link for a query that the pairs amend.
func linkWith(path string, query url.Values, pairs ...string) string {
	amended := url.Values{}
	for name := range query {
		amended.Set(name, query.Get(name))
	}
	for pair := range slices.Chunk(pairs, 2) {
		amended.Set(pair[0], pair[1])
	}
	for name := range amended {
		if amended.Get(name) == "" {
			amended.Del(name)
		}
	}
	return (&url.URL{Path: Root + path, RawQuery: amended.Encode()}).String()
}

func refuse(code connect.Code, message string) error {
	return connect.NewError(code, message)
}
