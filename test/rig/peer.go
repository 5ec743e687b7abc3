package rig

import (
	"net/url"
	"path/filepath"
	"strings"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/test/relay"
)

// A Peer is a rig's second controller. Even-numbered replicas use it for as long as
// it works. The other replicas, and the rig's admin calls, use the first.
type Peer struct {
	URL string
	// Link carries the replicas' calls to it, and DatabaseLink its own to PostgreSQL.
	Link, DatabaseLink *relay.Relay
	// Stop stops it alone.
	Stop func()

	rig    *Rig
	config controlplane.Config
}

func (r *Rig) newPeer() *Peer {
	database, err := url.Parse(r.Database)
	r.must(err)
	p := &Peer{URL: "http://127.0.0.1:0", DatabaseLink: r.startRelay(database.Host), rig: r}
	database.Host = p.DatabaseLink.Address()
	database.RawQuery += "&application_name=peer"
	p.config = controlplane.Config{DataDir: r.t.TempDir(), Database: database.String(), KeyFile: filepath.Join(r.DataDir, controlplane.KeyFile)}
	return p
}

// Start starts it again at its old address.
func (p *Peer) Start() {
	p.config.URL = p.rig.ControllerURL
	if p.URL, p.Stop = p.rig.runController(p.URL, p.config); p.Link == nil {
		p.Link = p.rig.startRelay(strings.TrimPrefix(p.URL, "http://"))
	}
}

func (r *Rig) startRelay(to string) *relay.Relay {
	link, err := relay.Start(to)
	r.must(err)
	r.relays = append(r.relays, link)
	return link
}
