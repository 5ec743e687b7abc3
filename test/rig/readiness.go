package rig

import (
	"io"
	"net/http"
	"strings"
)

// AwaitReadiness waits until the controller's /readyz, its gRPC health and a replica's
// /readyz agree. The words are "ok", or part of why they fail.
func (r *Rig) AwaitReadiness(words string) {
	r.t.Helper()
	status, health := http.StatusOK, `"SERVING`
	if words != "ok" {
		status, health = http.StatusServiceUnavailable, "NOT_SERVING"
	}
	for _, url := range []string{r.ControllerURL, r.URL} {
		Eventually(r.t, url+"/readyz to say "+words, func() bool {
			response, err := http.Get(url + "/readyz") //nolint:bodyclose // read closes it
			r.must(err)
			return strings.Contains(read(response), words) && response.StatusCode == status
		})
	}
	response, err := r.Admin.Post(r.ControllerURL+"/grpc.health.v1.Health/Check", "application/json", strings.NewReader("{}")) //nolint:bodyclose // as above
	r.must(err)
	if got := read(response); !strings.Contains(got, health) {
		r.t.Errorf("gRPC health says %s", got)
	}
}

func read(response *http.Response) string {
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}
