package main

import (
	"cmp"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/test/postgres"
	"github.com/waybill-gateway/waybill/test/process"
	"github.com/waybill-gateway/waybill/test/relay"
)

const resources = `
{kind: IdentityProvider, name: corp, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: person}
---
{kind: Bridge, name: agents, gateway: default, agentHost: %q}
---
{kind: McpServer, name: tools, gateway: default, url: "%[2]s/mcp"}
---
{kind: Policy, name: agents, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: agents, names: [echo]}}
---
{kind: Policy, name: tools, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: tools, names: ["do_*"]}, when: "arguments.turn >= 0"}
---
{kind: Policy, name: files, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: resource, server: tools, names: ["*"]}}`

// A layout says how a cluster differs from the usual: two replicas, and one controller
// on SQLite or two on PostgreSQL, all with default settings.
type layout struct {
	controllers, replicas int
	// relayed puts a relay before each controller, and between each and PostgreSQL.
	relayed bool
	// capped gives each process a memory cap.
	capped bool
	// volume is the folder for the database.
	volume string
}

// A cluster is a deployment, with its identity provider, its upstream and its callers.
type cluster struct {
	*trial
	layout
	controllers, replicas []*server
	links, databaseLinks  []*relay.Relay
	database              *postgres.Server
	issuer                *localidp.Issuer
	upstream              *upstream
	traffic

	// dataDir is the first controller's, and controllerURLs are as replicas know them.
	dataDir        string
	controllerURLs []string
	admin          *http.Client
	// version is that of the last apply to have returned.
	version atomic.Int64
}

func (t *trial) newCluster(l layout) *cluster {
	c := &cluster{trial: t, layout: l, upstream: t.newUpstream()}
	c.volume = cmp.Or(l.volume, t.dir)
	c.dataDir = filepath.Join(c.volume, "controller")
	var err error
	c.issuer, err = localidp.Start()
	t.must(err)
	t.cleanup(c.issuer.Close)

	if t.store == onSQLite {
		c.addController("")
	} else {
		c.database, err = postgres.Start(c.volume)
		t.must(err)
		t.cleanup(func() { _ = c.database.Close() })
		url, err := c.database.NewDatabase(t.ctx)
		t.must(err)
		for range cmp.Or(l.controllers, 2) {
			c.addController(url)
		}
	}
	c.admin, err = apiclient.New(filepath.Join(c.dataDir, controlplane.AdminTokenFile), "")
	t.must(err)
	t.cleanup(c.admin.CloseIdleConnections)
	c.apply(resources, c.issuer.URL(), c.upstream.URL)
	for i := range cmp.Or(l.replicas, 2) {
		c.replicas = append(c.replicas, c.startReplica(fmt.Sprint("replica ", i+1)))
	}
	c.openTraffic()
	return c
}

func (c *cluster) addController(database string) {
	s, dataDir := c.newServer(fmt.Sprint("controller ", len(c.controllers)+1)), c.dataDir
	if len(c.controllers) > 0 {
		dataDir = filepath.Join(c.folder(c.dir), "controller")
	}
	address := s.address
	if c.relayed {
		address = c.relayTo(address, &c.links)
		if database != "" {
			database = strings.Replace(database, c.database.Address, c.relayTo(c.database.Address, &c.databaseLinks), 1)
		}
	}
	c.controllers, c.controllerURLs = append(c.controllers, s), append(c.controllerURLs, "http://"+address)
	args := []string{"controller", "--data-dir", dataDir, "--key-file", filepath.Join(c.dir, "encryption.key")}
	if database != "" {
		args = append(args, "--database", database)
	}
	c.startWaybill(s, args...)
}

func (c *cluster) startReplica(name string) *server {
	s := c.newServer(name)
	// The drain delay is the default, which package process turns off.
	c.startWaybill(s, "dataplane", "--data-dir", c.dataDir, "--controller", strings.Join(c.controllerURLs, ","), "--drain-delay", "5s")
	return s
}

func (c *cluster) startWaybill(s *server, args ...string) {
	s.command = slices.Concat([]string{c.binary}, args, []string{"--listen", s.address, "--metrics-listen", "127.0.0.1:0"})
	if c.capped {
		s.capMemory()
	}
	s.start()
}

// relayTo adds a relay to a list, and returns its address.
func (t *trial) relayTo(address string, list *[]*relay.Relay) string {
	link, err := relay.Start(address)
	t.must(err)
	t.cleanup(link.Close)
	*list = append(*list, link)
	return link.Address()
}

func (c *cluster) servers() []*server { return slices.Concat(c.controllers, c.replicas) }

// apply applies resources, at each controller in turn.
func (c *cluster) apply(format string, args ...any) {
	documents, err := manifest.Parse("faults.yaml", fmt.Appendf(nil, format, args...))
	c.must(err)
	request := new(waybillv1.ApplyResourcesRequest)
	for _, document := range documents {
		request.Resources = append(request.Resources, document.Resource)
	}
	controller := c.controllers[int(c.version.Load())%len(c.controllers)]
	response, err := waybillv1connect.NewResourceServiceClient(apiclient.At(c.admin, controller.url)).ApplyResources(c.ctx, request)
	c.must(err)
	c.version.Store(response.GetVersion())
}

// verify runs `waybill receipts verify`.
func (c *cluster) verify() {
	output, err := process.Command(c.binary, "receipts", "verify", "--controller", c.controllers[0].url, "--data-dir", c.dataDir).CombinedOutput()
	c.claim(err == nil, "the log does not verify: %s", output)
}
