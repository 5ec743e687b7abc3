package listener

import (
	"io"
	"net/http"
)

// MountProbes adds /healthz, which passes while the process runs, and /readyz, which
// fails with the words of health's error.
func MountProbes(mux *http.ServeMux, health func() error) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
}
