// Package page writes the few pages that a person sees while signing in. They run
// no script, load nothing, cannot be framed, and are never cached.
package page

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"sync"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

var (
	//go:embed layout.html
	layout string
	//go:embed style.css
	style string
)

// policy has no form-action, because browsers apply that to every redirect that
// follows a form, and a client's redirect URI may redirect again.
var policy = sync.OnceValue(func() string {
	sum := sha256.Sum256([]byte(style))
	return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'; base-uri 'none'; frame-ancestors 'none'"
})

// A Page is a template for what goes under a title.
type Page struct{ parsed func() *template.Template }

// New returns the page of an html/template, which is parsed when it is first written.
func New(body string) Page {
	return Page{sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Parse(layout + `{{define "body"}}` + body + `{{end}}`))
	})}
}

// Write answers with the page, filled in from data.
func (p Page) Write(w http.ResponseWriter, status int, title string, data any) {
	var text bytes.Buffer
	if err := p.parsed().Execute(&text, map[string]any{"Title": title, "Style": template.CSS(style), "Data": data}); err != nil {
		http.Error(w, "the page could not be written", http.StatusInternalServerError)
		return
	}
	protect(w.Header())
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = text.WriteTo(w)
}

// Redirect sends the browser on, with a GET.
func Redirect(w http.ResponseWriter, location string) {
	protect(w.Header())
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}

func protect(header http.Header) {
	header.Set("Content-Security-Policy", policy())
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	// With no-referrer, a page's own form would be sent with "Origin: null".
	header.Set("Referrer-Policy", "same-origin")
}

var (
	message = New(`<p>{{.}}</p>`)
	refusal = New(`{{with .Detail}}<p class="problem">{{.}}</p>{{end}}
<dl>
<dt>Reason</dt><dd><code>{{.Reason}}</code></dd>
{{with .ReceiptID}}<dt>Receipt</dt><dd><code>{{.}}</code></dd>{{end}}
</dl>`)
)

// Message answers with a page of one paragraph.
func Message(w http.ResponseWriter, status int, title, text string) {
	message.Write(w, status, title, text)
}

// Refusal answers with what went wrong. Only a *receipt.Refusal's text is shown.
func Refusal(w http.ResponseWriter, title string, err error) {
	refused := receipt.AsRefusal(err, receipt.InternalError)
	status := refused.Reason.HTTPStatus()
	if status == http.StatusUnauthorized { // which would need a challenge
		status = http.StatusForbidden
	}
	refused.SetRetryAfter(w.Header())
	if refused.ReceiptID != "" {
		w.Header().Set(receipt.IDHeader, refused.ReceiptID)
	}
	refusal.Write(w, status, title, refused)
}
