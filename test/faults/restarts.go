package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// kills kills a controller and a replica by turns, and each tenth time every process at once.
func kills(t *trial) {
	c := t.newCluster(layout{})
	c.startLoad()
	killed := 0
	for round := 1; killed < t.kills; round++ {
		victims := []*server{pick([][]*server{c.controllers, c.replicas}[round%2])}
		if round%10 == 0 && killed+len(c.servers()) <= t.kills {
			victims = c.servers()
		}
		var dying sync.WaitGroup
		for _, victim := range victims {
			dying.Go(victim.kill)
		}
		dying.Wait()
		killed += len(victims)
		for _, victim := range victims {
			victim.launch()
		}
		for _, s := range c.servers() {
			s.awaitReady()
		}
		t.sleep(300*time.Millisecond + rand.N(500*time.Millisecond))
	}
	c.awaitFlow()
	t.note("%d processes killed", killed)
	c.audit(anyFailure)
}

// restartInPlace restarts the only controller, after SIGKILL and SIGTERM by turns.
func restartInPlace(t *trial) {
	c := t.newCluster(layout{controllers: 1})
	c.startLoad()
	for turn := range t.restarts {
		if turn%2 == 0 {
			c.controllers[0].kill()
		} else {
			t.must(c.controllers[0].Stop(syscall.SIGTERM))
		}
		c.controllers[0].start()
		c.awaitFlow()
	}
	c.audit(noFailure)
}

// oneControllerLost kills the two by turns, so it is always the one that replicas use.
func oneControllerLost(t *trial) {
	c := t.newCluster(layout{})
	c.startLoad()
	for turn := range t.restarts {
		c.controllers[turn%2].kill()
		t.sleep(t.outage)
		c.controllers[turn%2].start()
		c.awaitFlow()
	}
	c.audit(noFailure)
}

// The balancer never retries, so it hides no failure.
const balancerConfig = `
global
  maxconn 2000
defaults
  mode http
  retries 0
  timeout connect 5s
  timeout client 1m
  timeout server 1m
  timeout check 5s
listen gateway
  bind %s
  balance roundrobin
  option httpchk GET /readyz
  default-server check inter 1s fall 2 rise 2
  server one %s
  server two %s
  server three %s
`

func rollingRestart(t *trial) {
	c := t.newCluster(layout{replicas: 3})
	balancer, file := t.newServer("HAProxy"), filepath.Join(t.dir, "haproxy.cfg")
	config := fmt.Appendf(nil, balancerConfig, balancer.address, c.replicas[0].address, c.replicas[1].address, c.replicas[2].address)
	t.must(os.WriteFile(file, config, 0o600))
	balancer.command = []string{"haproxy", "-db", "-f", file}
	balancer.start()
	c.entrances = []string{balancer.url}
	c.startLoad()
	for _, replica := range c.replicas {
		t.must(replica.Stop(syscall.SIGTERM))
		replica.start()
		t.await("the balancer to use "+replica.name, func() bool { return replica.metrics()["waybill_replica_commit_seconds_count"] > 0 })
	}
	c.awaitFlow()
	c.audit(noFailure)
}
