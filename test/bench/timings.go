package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/manifest"
)

// A task is something to time on an otherwise idle stage. do is given the try's number.
type task struct {
	name  string
	tries int
	do    func(try int) error
}

// A timing is how long a task took.
type timing struct {
	name            string
	median, slowest time.Duration
}

func timeEach(tasks ...task) (timings []timing, _ error) {
	for _, t := range tasks {
		times := make([]time.Duration, t.tries)
		for try := range times {
			began := time.Now()
			if err := t.do(try); err != nil {
				return nil, fmt.Errorf("%s: %w", t.name, err)
			}
			times[try] = time.Since(began)
		}
		slices.Sort(times)
		timings = append(timings, timing{t.name, times[t.tries/2], times[t.tries-1]})
	}
	return timings, nil
}

// timeFloor times what a lone call cannot do without: the upstream, and the disk.
func (s *stage) timeFloor(ctx context.Context) ([]timing, error) {
	direct, err := s.dial(s.upstream.address)
	if err != nil {
		return nil, err
	}
	defer direct.close()
	file, err := os.Create(filepath.Join(s.dir, "synced"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	page := make([]byte, 8*kilobyte)
	return timeEach(
		task{"a call straight to the upstream", 1000, func(int) error { return direct.call(ctx, 0) }},
		task{"a page overwritten, and fdatasync", 1000, func(int) error {
			if _, err := file.WriteAt(page, 0); err != nil {
				return err
			}
			return syscall.Fdatasync(int(file.Fd()))
		}},
	)
}

// timeAdmin times an admin's work, through the API and the command line.
func (s *stage) timeAdmin(ctx context.Context) ([]timing, error) {
	caller, err := s.dial(s.proxies[0].address)
	if err != nil {
		return nil, err
	}
	defer caller.close()
	resources := waybillv1connect.NewResourceServiceClient(apiclient.At(s.admin, s.controllerURL))
	command := func(args ...string) func(int) error {
		return func(int) error { return s.command("", args...) }
	}
	return timeEach(
		task{"API: apply a policy, and make the first call that it decides", 100, func(try int) error {
			documents, err := manifest.Parse("switch", []byte(switchPolicy(try)))
			if err != nil {
				return err
			}
			if _, err := resources.ApplyResources(ctx, &waybillv1.ApplyResourcesRequest{Resources: manifest.Resources(documents)}); err != nil {
				return err
			}
			s.denied, s.wanted = try%2 == 0, []string{"denied_by_policy", done}[try%2]
			return caller.call(ctx, 0)
		}},
		task{"API: get a policy", 100, func(int) error {
			_, err := resources.GetResource(ctx, &waybillv1.GetResourceRequest{Kind: "Policy", Name: "switch"})
			return err
		}},
		task{"`apply` a policy", 6, func(try int) error { return s.command(switchPolicy(try), "apply", "-f", "-") }},
		task{"`apply` every resource, unchanged", 3, func(int) error { return s.applyResources() }},
		task{"`get policy`, all of them", 3, command("get", "policy")},
		task{"`receipts list`", 5, command("receipts", "list")},
	)
}

// switchPolicy denies the main case's call on even tries, and allows it on odd ones.
func switchPolicy(try int) string {
	return policyText("switch", "caller-*", "plain", []string{"deny", "allow"}[try%2])
}

// otherPolicies returns so many that are about other callers of the same agent, or about other agents.
func otherPolicies(count int) string {
	var text strings.Builder
	for i := range count {
		subject, agent := fmt.Sprint("team-", i), "plain"
		if i%2 == 0 {
			subject, agent = "caller-*", fmt.Sprint("agent-", i)
		}
		text.WriteString(policyText(fmt.Sprint("other-", i), subject, agent, "allow"))
	}
	return text.String()
}

func policyText(name, subject, agent, effect string) string {
	return fmt.Sprintf(`
kind: Policy
name: %s
subject: {provider: cluster, subjects: [%q]}
actor: {any: true}
target: {accessType: agent, bridge: bench, names: [%s]}
effect: %s
---`, name, subject, agent, effect)
}
