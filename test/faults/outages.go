package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/waybill-gateway/waybill/test/relay"
)

func linkCut(t *trial)     { breakLinks(t, (*relay.Relay).Cut) }
func linkStalled(t *trial) { breakLinks(t, (*relay.Relay).Stall) }

// breakLinks parts the replicas from every controller, and then the controllers from PostgreSQL.
func breakLinks(t *trial, fault func(*relay.Relay)) {
	c := t.newCluster(layout{relayed: true})
	c.startLoad()
	c.interrupt(fault, c.links...)
	c.recovers("the link to the controllers")
	if t.store == onPostgres {
		c.interrupt(fault, c.databaseLinks...)
		c.recovers("the link to the database")
	}
	c.audit(only503)
}

// oneControllerStalled stalls the controller in use: first its replicas' link, and for the other its database's.
func oneControllerStalled(t *trial) {
	c := t.newCluster(layout{relayed: true})
	c.startLoad()
	for _, link := range []*relay.Relay{c.links[0], c.databaseLinks[1]} {
		c.interrupt((*relay.Relay).Stall, link)
		c.awaitFlow()
	}
	c.audit(noFailure)
}

func (c *cluster) interrupt(fault func(*relay.Relay), links ...*relay.Relay) {
	for _, link := range links {
		fault(link)
		defer link.Mend()
	}
	c.sleep(c.outage)
}

// recovers notes how soon after a repair every replica serves a new call.
func (c *cluster) recovers(repaired string) {
	began := time.Now()
	for _, replica := range c.replicas {
		c.await("a call to pass", func() bool { return c.send(c.ctx, replica.url, c.tool("do_echo", 0, "0")).asExpected() })
	}
	c.note("Calls passed %s after %s was back", short(time.Since(began)), repaired)
	c.awaitFlow()
}

// databaseRestart crashes PostgreSQL and stops it cleanly by turns. The last time, it stays down a while.
func databaseRestart(t *trial) {
	c := t.newCluster(layout{})
	c.startLoad()
	for turn := range t.restarts {
		t.must([]func() error{c.database.Crash, c.database.Stop}[turn%2]())
		t.must(c.database.Start())
		c.awaitFlow()
	}
	t.note("%d calls got 503 in %d restarts", c.unavailable.Load(), t.restarts)
	t.must(c.database.Crash())
	t.sleep(t.outage)
	t.must(c.database.Start())
	c.recovers("PostgreSQL")
	c.audit(only503)
}

// fullDisk keeps the database on a small file system, and fills that with another file.
func fullDisk(t *trial) {
	volume := t.folder(t.dir)
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=192m,mode=711", "tmpfs", volume).CombinedOutput(); err != nil {
		t.note("NOT RUN, since a tmpfs cannot be mounted: %v %q", err, output)
		return
	}
	t.cleanup(func() { t.claim(exec.Command("umount", "--lazy", volume).Run() == nil, "cannot unmount %s", volume) })
	c := t.newCluster(layout{volume: volume})
	c.startLoad()

	ballast, err := os.Create(filepath.Join(volume, "ballast"))
	t.must(err)
	defer ballast.Close()
	// The database may free some space as it goes.
	fill := func() {
		var err error
		for err == nil {
			_, err = io.Copy(ballast, strings.NewReader(filler()))
		}
		if !errors.Is(err, syscall.ENOSPC) {
			t.must(fmt.Errorf("fill the disk: %w", err))
		}
	}
	t.await("the full disk to refuse a call", func() bool { fill(); return c.unavailable.Load() > 0 })
	t.sleep(t.outage)
	t.must(ballast.Truncate(0))
	// PostgreSQL stops if it cannot write its own log. Starting it fails if it still runs.
	if t.store == onPostgres && c.database.Start() == nil {
		t.note("PostgreSQL had stopped, and was started again")
	}
	c.recovers("free space")
	c.audit(only503)
}
