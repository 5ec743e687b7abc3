package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/postgres"
	"github.com/waybill-gateway/waybill/test/process"
)

// A proxy is a running server to send calls through.
type proxy struct {
	name, address string
	process       *process.Process
	// controller is set for Waybill.
	controller *process.Process
	// database is the id of PostgreSQL's first process, if the controller uses it.
	database int
}

// A stage is all that one scenario runs on. Each gets new processes and an empty log.
type stage struct {
	settings
	scenario
	issuer   *localidp.Issuer
	upstream *upstream
	// proxies starts with Waybill.
	proxies                   []proxy
	controllerURL, gatewayURL string
	// client reaches the gateway, and admin the controller.
	client, admin *http.Client
	// certificate and trust are set if callers use TLS.
	certificate string
	trust       *tls.Config

	// tokens holds each caller's gateway token, and chains counts all callers so far.
	tokens []string
	chains int
	// agentAssertion is the delegating agent's own JWT, and redeemed the last token that it got.
	agentAssertion string
	redeemed       atomic.Pointer[string]

	cleanups []func()
}

func (s *stage) start(ctx context.Context) (err error) {
	if s.dir, err = os.MkdirTemp(s.dir, ""); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() { _ = os.RemoveAll(s.dir) })
	if s.issuer, err = localidp.Start(); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, s.issuer.Close)
	if s.agentAssertion, err = s.issuer.Sign(map[string]any{"sub": "delegating"}); err != nil {
		return err
	}
	s.upstream = &upstream{stage: s}
	if err := s.upstream.start(); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() { _ = s.upstream.server.Close() })

	if err := s.startController(ctx); err != nil {
		return err
	}
	if err := s.startReplica(); err != nil {
		return err
	}
	if err := s.beginChains(ctx, callers); err != nil || s.alone {
		return err
	}
	return s.startPeers()
}

// startController starts one with default settings, and applies the scenario's resources.
func (s *stage) startController(ctx context.Context) (err error) {
	s.proxies = []proxy{{name: "Waybill"}}
	var flags []string
	if s.postgres {
		location, err := s.startPostgres(ctx)
		if err != nil {
			return err
		}
		flags = []string{"--database", location}
	}
	controller, err := s.launchWaybill(s.otherCPU, "controller", flags...)
	if err != nil {
		return err
	}
	s.proxies[0].controller = controller
	if s.controllerURL, err = controller.URL("controller"); err != nil {
		return err
	}
	if s.admin, err = apiclient.New(filepath.Join(s.dir, controlplane.AdminTokenFile), ""); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, s.admin.CloseIdleConnections)
	return s.applyResources()
}

// startPostgres starts a server with its default settings, on this process's core.
func (s *stage) startPostgres(ctx context.Context) (location string, err error) {
	server, err := postgres.Start("")
	if err != nil {
		return "", err
	}
	s.cleanups = append(s.cleanups, func() { _ = server.Close() })
	if s.proxies[0].database, err = server.PID(); err != nil {
		return "", err
	}
	return server.NewDatabase(ctx)
}

func (s *stage) applyResources() error {
	addresses := strings.NewReplacer("ISSUER", s.issuer.URL(), "UPSTREAM", "http://"+s.upstream.address)
	return s.command(addresses.Replace(commonResources)+otherPolicies(s.policies), "apply", "-f", "-")
}

// command runs one of waybill's client commands.
func (s *stage) command(input string, args ...string) error {
	command := process.Command(s.binary, append(args, "--controller", s.controllerURL, "--data-dir", s.dir)...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func (s *stage) startReplica() (err error) {
	flags := []string{"--controller", s.controllerURL}
	if s.secure {
		if err := s.makeCertificate(); err != nil {
			return err
		}
		flags = append(flags, "--tls-cert-file", s.certificate, "--tls-key-file", s.certificate)
	}
	s.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections, TLSClientConfig: s.trust}}
	s.cleanups = append(s.cleanups, s.client.CloseIdleConnections)
	replica := &s.proxies[0]
	if replica.process, err = s.launchWaybill(s.proxyCPU, "dataplane", flags...); err != nil {
		return err
	}
	if s.gatewayURL, err = replica.process.URL("gateway"); err != nil {
		return err
	}
	_, replica.address, _ = strings.Cut(s.gatewayURL, "://")
	return nil
}

func (s *stage) launchWaybill(cpu int, name string, flags ...string) (*process.Process, error) {
	command := pinned(cpu, s.binary, append([]string{name, "--data-dir", s.dir, "--listen", "127.0.0.1:0"}, flags...)...)
	command.Env = append(command.Env, "BENCH_PROFILE="+s.profilePath(name))
	return s.launch(command)
}

func pinned(cpu int, program string, args ...string) *exec.Cmd {
	return process.Command("taskset", append([]string{"-c", strconv.Itoa(cpu), program}, args...)...)
}

func (s *stage) launch(command *exec.Cmd) (*process.Process, error) {
	started, err := process.Start(command)
	if err == nil {
		s.cleanups = append(s.cleanups, func() { _ = started.Stop(syscall.SIGKILL) })
	}
	return started, err
}

func (s *stage) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

// checkReceipts fails unless the log has, since a time, exactly the receipts that so many calls need.
func (s *stage) checkReceipts(ctx context.Context, since time.Time, calls int) error {
	log := waybillv1connect.NewReceiptServiceClient(apiclient.At(s.admin, s.controllerURL))
	got := map[string]int{}
	for request := (&waybillv1.ListReceiptsRequest{PageSize: 1000, Filter: &waybillv1.ReceiptFilter{Since: timestamppb.New(since)}}); ; {
		page, err := log.ListReceipts(ctx, request)
		if err != nil {
			return err
		}
		for _, decision := range page.GetDecisions() {
			if r := decision.GetReceipt(); r.GetOperation() == s.alsoLogs {
				got[s.alsoLogs+" "+r.GetOutcome()]++
			} else if r.GetOperation() != receipt.BeginChain {
				got[r.GetOutcome()]++
			}
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			break
		}
	}
	want := map[string]int{receipt.Allow: calls}
	if s.denied {
		want = map[string]int{receipt.Deny: calls}
	} else if s.alsoLogs != "" {
		want[s.alsoLogs+" "+receipt.Allow] = calls
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the log has the receipts %v, and should have %v", got, want)
	}
	return nil
}
