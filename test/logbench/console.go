package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const pageLoads = 20

var (
	formToken = regexp.MustCompile(`name="form-token" value="([^"]+)"`)
	coverage  = regexp.MustCompile(`the newest [\d,]+ receipts`)
)

// measureConsole times the console's pages, from the request to the last byte.
func (b *bench) measureConsole(ctx context.Context) error {
	token, err := os.ReadFile(b.path("data", controlplane.AdminTokenFile))
	if err != nil {
		return err
	}
	jar, _ := cookiejar.New(nil)
	client := &http.Client{Jar: jar}
	defer client.CloseIdleConnections()
	first, err := b.loadPage(ctx, client, "sign-in", url.Values{"token": {string(token)}}, "Sign out")
	if err != nil {
		return err
	}
	denyAll := url.Values{
		"form-token": {formToken.FindStringSubmatch(first)[1]},
		"name":       {"stop"}, "effect": {"deny"}, "subject.any": {"true"}, "actor.any": {"true"}, "target.accessType": {"agent"},
	}

	fmt.Print("\n| Console page | Loads | Median ms | p99 ms | Slowest ms |\n| --- | --- | --- | --- | --- |\n")
	for _, page := range []struct {
		// In path, {id}, {resource} and {subject} are those of a receipt. The page must hold the text want.
		name, path, want string
		form             url.Values
	}{
		{"event log", "receipts", "</b> allowed", nil},
		{"event log, by resource", "receipts?resource={resource}", "SendMessage", nil},
		{"event log, by subject", "receipts?subject={subject}", "</b> allowed", nil},
		{"event log, by filters that all receipts meet", "receipts?involving=" + url.QueryEscape(agent) + "&target=ops&since=7d", "</b> allowed", nil},
		{"live tail", "receipts?only=rows", "SendMessage", nil},
		{"receipt", "receipts/{id}", "verified", nil},
		{"map", "map", "ops/incident", nil},
		{"policies", "policies", "team-0", nil},
		{"preview of a policy", "policies/_add", "would flip", denyAll},
		{"requests", "requests", "Waiting for you", nil},
	} {
		var times []time.Duration
		var text string
		for i := range pageLoads {
			began := time.Now()
			if text, err = b.loadPage(ctx, client, fillIn(page.path, b.samples[i*len(b.samples)/pageLoads]), page.form, page.want); err != nil {
				return err
			}
			times = append(times, time.Since(began))
		}
		if covered := coverage.FindString(text); covered != "" {
			page.name += ", of " + covered
		}
		printLatencies(page.name, times)
	}
	return nil
}

func fillIn(path string, r *waybillv1.Receipt) string {
	return strings.NewReplacer("{id}", r.GetId(), "{resource}", r.GetResource(), "{subject}", r.GetSubject().GetSubject()).Replace(path)
}

// loadPage gets a page, or posts a form to it, and checks that it holds a text.
func (b *bench) loadPage(ctx context.Context, client *http.Client, path string, form url.Values, want string) (string, error) {
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, b.url+"/console/"+path, strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || !strings.Contains(string(body), want)) {
		err = fmt.Errorf("/console/%s answered %d, without %q", path, response.StatusCode, want)
	}
	return string(body), err
}
