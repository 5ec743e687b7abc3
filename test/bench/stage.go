package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/test/process"
)

// A proxy is a running server to send calls through.
type proxy struct {
	name, address string
	process       *process.Process
	// controller is set for Waybill.
	controller *process.Process
}

// A stage is all that one scenario runs on. Each gets new processes and an empty log.
type stage struct {
	settings
	scenario
	upstream *upstream
	// proxies starts with Waybill.
	proxies []proxy
	// tokens holds each caller's gateway token.
	tokens        []string
	controllerURL string
	cleanups      []func()
}

func (s *stage) start(ctx context.Context) (err error) {
	if s.dir, err = os.MkdirTemp(s.dir, ""); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() { _ = os.RemoveAll(s.dir) })
	issuer, err := localidp.Start()
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, issuer.Close)
	gatewayURL, err := s.startWaybill()
	if err != nil {
		return err
	}

	s.upstream = &upstream{traffic: s.traffic, issuer: issuer.URL()}
	if s.redeems {
		assertion, err := issuer.Sign(map[string]any{"sub": "delegating"})
		if err != nil {
			return err
		}
		s.upstream.redeem = redeemAt(gatewayURL, assertion)
	}
	if err := s.upstream.start(); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() { _ = s.upstream.server.Close() })

	apply := process.Command(s.binary, "apply", "-f", "-", "--controller", s.controllerURL, "--data-dir", s.dir)
	addresses := strings.NewReplacer("ISSUER", issuer.URL(), "UPSTREAM", "http://"+s.upstream.address)
	apply.Stdin = strings.NewReader(addresses.Replace(commonResources + s.resources))
	if output, err := apply.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	if err := s.beginChains(ctx, issuer, gatewayURL); err != nil || s.alone {
		return err
	}
	return s.startPeers(gatewayURL)
}

// beginChains gets each caller its gateway token.
func (s *stage) beginChains(ctx context.Context, issuer *localidp.Issuer, gatewayURL string) error {
	s.tokens = make([]string, callers)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range s.tokens {
		group.Go(func() error {
			assertion, err := issuer.Sign(map[string]any{"sub": fmt.Sprint("caller-", i)})
			if err != nil {
				return err
			}
			token, err := waybill.TokenClient{GatewayURL: gatewayURL}.Exchange(ctx, waybill.Grant{Assertion: assertion})
			s.tokens[i] = token.AccessToken
			return err
		})
	}
	return group.Wait()
}

// startWaybill starts a controller and a replica, with default settings.
func (s *stage) startWaybill() (gatewayURL string, err error) {
	controller, err := s.launchWaybill(s.otherCPU, "controller")
	if err != nil {
		return "", err
	}
	if s.controllerURL, err = controller.URL("controller"); err != nil {
		return "", err
	}
	replica, err := s.launchWaybill(s.proxyCPU, "dataplane", "--controller", s.controllerURL)
	if err != nil {
		return "", err
	}
	gatewayURL, err = replica.URL("gateway")
	s.proxies = append(s.proxies, proxy{"Waybill", strings.TrimPrefix(gatewayURL, "http://"), replica, controller})
	return gatewayURL, err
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

// checkReceipts fails unless the log has exactly the receipts that so many calls need.
func (s *stage) checkReceipts(ctx context.Context, calls int) error {
	client, err := apiclient.New(filepath.Join(s.dir, controlplane.AdminTokenFile), "")
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	log := waybillv1connect.NewReceiptServiceClient(client, s.controllerURL)
	got := map[string]int{}
	for request := (&waybillv1.ListReceiptsRequest{PageSize: 1000}); ; {
		page, err := log.ListReceipts(ctx, request)
		if err != nil {
			return err
		}
		for _, decision := range page.GetDecisions() {
			if r := decision.GetReceipt(); r.GetTarget().GetAccessType() == policy.AccessToken {
				got[r.GetOperation()]++
			} else {
				got[r.GetOutcome()]++
			}
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			break
		}
	}
	want := map[string]int{receipt.BeginChain: callers, receipt.Allow: calls}
	if s.denied {
		want = map[string]int{receipt.BeginChain: callers, receipt.Deny: calls}
	} else if s.redeems {
		want[receipt.ExtendChain] = calls
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the log has the receipts %v, and should have %v", got, want)
	}
	return nil
}
