package console

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/test/must"
)

var screenshots = flag.String("screenshots", "", "write a picture of every page to this `folder`")

// capture takes the page wide and narrow, light and dark. None may scroll sideways.
func (b *browser) capture(name string) {
	for _, width := range []int64{390, 1360} {
		run(b, chromedp.EmulateViewport(width, 420))
		if over := run(b, chromedp.Evaluate[int]("document.documentElement.scrollWidth - innerWidth")); over > 0 {
			b.t.Errorf("at a width of %d, %s is %d too wide", width, name, over)
		}
		height := run(b, chromedp.Evaluate[int64]("Math.max(document.documentElement.scrollHeight, 600)"))
		run(b, chromedp.EmulateViewport(width, min(height, 2400)))
		for _, scheme := range []string{"dark", "light"} {
			run(b, chromedp.Func(func(ctx context.Context, tab *chromedp.Target) error {
				_, err := cdp.Call(ctx, tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
				return err
			}))
			if err := os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), run(b, chromedp.CaptureScreenshot()), 0o600); err != nil {
				b.t.Fatal(err)
			}
		}
	}
}

func (b *browser) captureAll(root, prefix string, paths ...string) {
	for _, path := range paths {
		b.open(root + path)
		b.capture(prefix + strings.NewReplacer("/", ".", "?", ".", "&", ".").Replace(path))
	}
}

func needScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("needs -screenshots")
	}
}

func TestScreenshotsOfTheDemo(t *testing.T) {
	needScreenshots(t)
	link := startDemo(t)
	root, _, _ := strings.Cut(link, "link?")
	b := newBrowser(t)
	b.open(link)
	b.captureAll(root, "demo-", "receipts", "map", "bridges", "bridges/ops", "bridges/ops/edit", "servers", "servers/tickets", "policies", "policies/second-look", "providers", "providers/corp/edit", "policies/_add", "requests")
	b.follow("Review")
	b.capture("demo-request")
	for name, query := range map[string]string{"allow": "outcome=allow&skill=close_incident", "deny": "reason=no_matching_policy"} {
		b.open(root + "receipts?" + query)
		b.load(chromedp.Click(chromedp.CSS("#rows td a")))
		b.capture("demo-receipt-" + name)
	}
	b.open(root + "policies/anyone-reads/edit")
	b.fill("target.names", "list_*")
	b.follow("Preview the effect")
	b.capture("demo-preview")
	b.open(root + "bridges/ops/delete")
	b.follow("Delete A2A bridge")
	b.capture("demo-delete")
	b.captureAll(root, "demo-", "policies/second-look/delete", "providers/corp", "roles")
}

func TestScreenshotsOfANewGateway(t *testing.T) {
	needScreenshots(t)
	dir := t.TempDir()
	controller := must.Get(controlplane.Open(t.Context(), controlplane.Config{DataDir: dir, Logger: slog.New(slog.DiscardHandler)}))
	server := httptest.NewServer(controller)
	t.Cleanup(func() { server.Close(); controller.Close() })
	b, root := newBrowser(t), server.URL+"/console/"
	b.captureAll(root, "empty-", "link?code=used", "sign-in")
	b.fill("token", strings.TrimSpace(string(must.Get(os.ReadFile(filepath.Join(dir, controlplane.AdminTokenFile))))))
	b.follow("Sign in with the token")
	b.captureAll(root, "empty-", "replicas", "gateways", "receipts?actor=nobody&since=soon", "receipts", "map", "requests", "grants", "revocations", "policies", "nowhere", "bridges", "servers", "providers", "clients", "roles",
		"gateways/default", "gateways/_add", "providers/_add", "clients/_add", "roles/_add", "servers/_add", "bridges/_add")
	b.fill("name", "my bridge")
	b.follow("Add A2A bridge")
	b.capture("empty-errors")
}

func TestScreenshotsOfABusyGateway(t *testing.T) {
	needScreenshots(t)
	w, b, random := newWorld(t).withBilling(), newBrowser(t), rand.New(rand.NewPCG(1, 2))
	tools := []string{"get_invoice", "get_invoice", "list_invoices", "send_reminder", "export_ledger_for_the_whole_year"}
	for range 36 {
		w.Advance(10 * time.Minute)
		tokens := []string{w.PersonToken("dana@example.com"), w.PersonToken("kim@example.com"), w.AgentToken("system:serviceaccount:agents:nightly-report")}
		for range random.IntN(20) {
			w.callTool(tokens[random.IntN(12)%5%3], tools[random.IntN(len(tools))], fmt.Sprint("invoice/", random.IntN(9000)), 0)
		}
	}
	w.approve(w.openRequest("invoice/1"))
	w.Revoke(&waybillv1.RevokeRequest{Provider: "cluster", Subjects: []string{"system:serviceaccount:agents:scraper"}})
	b.open(w.link(w.AdminJWT("ada")))
	b.captureAll(w.page(""), "busy-", "receipts", "map", "grants", "replicas", "revocations", "revocations/_add")
	b.fill("provider", "corp", "subjects", "kim@example.com\nnobody", "reason", "A lost laptop")
	b.follow("Revoke now")
	b.capture("busy-revoked")

	long := strings.Repeat("W", 200)
	held, _ := w.callTool(w.PersonToken(long), "refund", long, long)
	b.open(w.page("receipts/" + held.GetId()))
	b.capture("long-receipt")
	b.follow("This request")
	b.capture("long-request")
	b.captureAll(w.page(""), "long-", "receipts", "map", "requests")
}

func TestScreenshotsOfNotices(t *testing.T) {
	needScreenshots(t)
	w, b := newWorld(t).withBilling(), newBrowser(t)
	const client = `{kind: Client, name: desktop, gateway: default, redirectUris: [%q]}`
	w.Apply(client, "https://desktop.example.com/callback")
	granted := w.openRequest("invoice/1")
	w.approve(granted)
	b.open(w.link(w.AdminJWT("ada")))
	b.open(w.page("requests/" + granted))
	b.capture("notice-grant")
	b.captureAll(w.page(""), "notice-", "clients", "clients/desktop", "roles/admins", "clients/desktop/edit")
	w.Apply(client, "https://desktop.example.com/moved")
	b.follow("Save")
	b.capture("notice-stale")
	b.open(w.link(w.AdminJWT("aud")))
	b.capture("notice-link")

	b.open(w.page("receipts?live=1"))
	b.tabTo("#rows a")
	dana, ada := w.PersonToken("dana"), w.visitor(w.AdminJWT("ada"))
	for partial := 0; partial < 3; {
		for range 500 {
			w.callTool(dana, "read", "invoice/2", 0)
		}
		if strings.Contains(ada.open("map").text, "covers only") {
			partial++
		}
	}
	run(b, chromedp.Evaluate[bool]("document.activeElement.blur(), true"))
	b.await("the notice", `!document.getElementById("rows-skipped").hidden`)
	b.capture("notice-skipped")
	b.captureAll(w.page(""), "notice-", "map", "policies/people-use-billing/delete")
}
