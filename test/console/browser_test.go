package console

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/waybill-gateway/waybill/test/rig"
)

// A browser is a headless Chromium. A script's error, or anything that the content
// security policy stops, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("needs chromium on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1360, 850),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// Whatever else it would fetch, such as hints for filling in forms, it cannot find.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(2*rig.Patience))
	ctx, stopProgram := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() { closeTab(); stopProgram(); listening.Wait() })
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleException || strings.Contains(message.Text, "Content Security Policy")) {
				t.Errorf("the browser says: %s", message.Text)
			}
		}
	})
	return &browser{t, ctx}
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("location.href + '\\n' + document.body.innerText"))
		b.t.Fatalf("%v, at %s", err, text)
	}
	return result
}

func (b *browser) open(address string) {
	b.t.Helper()
	run(b, chromedp.Navigate(address))
}

// load does something that leads to another page, and waits for that.
func (b *browser) load(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	run(b, chromedp.Evaluate[bool]("window.left = true"))
	run(b, action)
	b.await("the next page", "!window.left && document.readyState == 'complete'")
}

func (b *browser) await(what, condition string) {
	b.t.Helper()
	rig.Eventually(b.t, what, func() bool {
		met, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](condition)) // It fails between pages.
		if !met {
			time.Sleep(20 * time.Millisecond)
		}
		return met
	})
}

// follow clicks the first link or button in the page's body that has a text.
func (b *browser) follow(text string) {
	b.t.Helper()
	b.load(chromedp.Click(chromedp.JSPath(fmt.Sprintf(`[...document.querySelectorAll("main a, main button")].find(e => e.textContent.includes(%q))`, text))))
}

// fill gives controls, by name, their values. A checkbox is clicked.
func (b *browser) fill(pairs ...string) {
	b.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		run(b, chromedp.Evaluate[any](fmt.Sprintf(`{ const e = document.getElementById(%q); e.type == "checkbox" ? e.click() : e.value = %q; true }`, pairs[i], pairs[i+1])))
	}
}

// tabTo presses Tab until the focus is on what a selector matches.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	for range 100 {
		if run(b, chromedp.Evaluate[bool](fmt.Sprintf("document.activeElement.matches(%q)", selector))) {
			return
		}
		b.press(kb.Tab)
	}
	b.t.Fatalf("Tab never reaches %s", selector)
}

func (b *browser) press(keys string) {
	b.t.Helper()
	run(b, chromedp.KeyEvent(keys))
}

func (b *browser) enter() {
	b.t.Helper()
	b.load(chromedp.KeyEvent(kb.Enter))
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string](fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.innerText ?? e.textContent).join('\\n')", selector)))
}

func (b *browser) expect(selector string, texts ...string) {
	b.t.Helper()
	contains(b.t, b.text(selector), texts...)
}

func (b *browser) location() string { return run(b, chromedp.Location()) }
