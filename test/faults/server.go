package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/waybill-gateway/waybill/test/process"
)

// A server is a process that keeps its address when it is started again.
type server struct {
	*process.Process
	t            *trial
	name         string
	address, url string
	command, env []string
}

var hosts atomic.Int32

// newAddress returns a free port at a loopback address that nothing else uses, so the
// port stays free while its server is down.
func (t *trial) newAddress() string {
	host := hosts.Add(1)
	port, err := net.Listen("tcp", fmt.Sprintf("127.%d.%d.%d:0", 1+os.Getpid()%250, host/250, 1+host%250))
	t.must(err)
	defer port.Close()
	return port.Addr().String()
}

func (t *trial) newServer(name string) *server {
	s := &server{t: t, name: name, address: t.newAddress()}
	s.url = "http://" + s.address
	t.cleanup(func() {
		if s.Process == nil {
			return
		}
		if s.kill(); t.failed.Load() {
			output := s.Output()
			log.Printf("%s on %s: %s last printed:\n%s", t.name, t.store, name, output[max(0, len(output)-2000):])
		}
	})
	return s
}

// start starts the server, with any more flags, and waits until it is ready.
func (s *server) start(flags ...string) {
	s.launch(flags...)
	s.awaitReady()
}

func (s *server) launch(flags ...string) {
	command := process.Command(s.command[0], s.command[1:]...)
	command.Args, command.Env = append(command.Args, flags...), append(command.Env, s.env...)
	started, err := process.Start(command)
	s.t.must(err)
	s.Process = started
}

func (s *server) awaitReady() { s.t.must(s.Await(s.name+"'s readiness", s.ready)) }

func (s *server) kill() { _ = s.Stop(syscall.SIGKILL) }

func (s *server) ready() bool {
	_, ok := get(s.url + "/readyz")
	return ok
}

// metrics returns the server's Prometheus samples by name.
func (s *server) metrics() map[string]float64 {
	url, err := s.URL("metrics")
	s.t.must(err)
	text, ok := get(url + "/metrics")
	s.t.claim(ok, "%s serves no metrics", s.name)
	samples := map[string]float64{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		samples[name], _ = strconv.ParseFloat(value, 64)
	}
	return samples
}

var prober = &http.Client{Timeout: 15 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func get(url string) (body string, ok bool) {
	response, err := prober.Get(url)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err == nil && response.StatusCode == http.StatusOK
}
