// Command faults runs real waybill processes under load, breaks things, and checks
// what docs/faults.md claims. It prints its figures as Markdown, and exits with 1 if
// a claim does not hold. It needs Linux, PostgreSQL and HAProxy.
//
//	go run ./test/faults
//	go run ./test/faults -run 'kills|soak' -store sqlite -kills 10 -soak 2m
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/waybill-gateway/waybill/test/process"
)

const (
	onSQLite   = "sqlite"
	onPostgres = "postgres"
)

type settings struct {
	rate, kills, restarts, bodies int
	outage, churn, soak           time.Duration
	binary, dir                   string
}

// A scenario gets new processes and an empty log on each store.
type scenario struct {
	name string
	run  func(*trial)
	// only names the one store that it applies to, if it does not to both.
	only string
}

// Timed scenarios have the machine to themselves. Then each store runs its drills in
// turn, beside its soak.
var (
	timed  = []scenario{{name: "limits", run: limits}, {name: "bodies", run: largestBodies}, {name: "config", run: configChurn}}
	soaks  = []scenario{{name: "soak", run: soak}}
	drills = []scenario{
		{name: "kills", run: kills},
		{name: "restart", run: restartInPlace},
		{name: "one-lost", run: oneControllerLost, only: onPostgres},
		{name: "rolling", run: rollingRestart},
		{name: "link-cut", run: linkCut},
		{name: "link-stalled", run: linkStalled},
		{name: "one-stalled", run: oneControllerStalled, only: onPostgres},
		{name: "database", run: databaseRestart, only: onPostgres},
		{name: "disk", run: fullDisk},
		{name: "provider", run: providerOutage},
	}
)

func main() {
	var s settings
	pattern := flag.String("run", "", "run only the scenarios that match this `regexp`")
	store := flag.String("store", "", "sqlite or postgres, if not both")
	flag.IntVar(&s.rate, "rate", 100, "calls a second in each scenario")
	flag.IntVar(&s.kills, "kills", 100, "how many processes to kill")
	flag.IntVar(&s.restarts, "restarts", 4, "how often to restart or lose a controller, or restart PostgreSQL")
	flag.IntVar(&s.bodies, "bodies", 64, "how many callers send or fetch the largest body at once")
	flag.DurationVar(&s.outage, "outage", 8*time.Second, "how long a fault lasts; calls wait for 5 s")
	flag.DurationVar(&s.churn, "churn", 20*time.Second, "how long the configuration keeps changing")
	flag.DurationVar(&s.soak, "soak", 10*time.Minute, "how long the soak lasts")
	flag.StringVar(&s.binary, "binary", "", "the waybill to test, if not one built from this tree")
	flag.Parse()
	log.SetFlags(log.Ltime)
	if err := run(s, *pattern, *store); err != nil {
		log.Fatal(err)
	}
}

func run(s settings, pattern, store string) error {
	chosen, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	stores := []string{onSQLite, onPostgres}
	if slices.Contains(stores, store) {
		stores = []string{store}
	} else if store != "" {
		return errors.New("-store must be sqlite or postgres")
	}
	if min(s.rate, s.kills, s.restarts, s.bodies) <= 0 || min(s.outage, s.churn, s.soak) < time.Second {
		return errors.New("each size must be positive, and each time at least 1s")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.dir, err = os.MkdirTemp("", "waybill-faults-"); err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	// PostgreSQL may run as another user.
	if err := os.Chmod(s.dir, 0o711); err != nil {
		return err
	}
	if s.binary == "" {
		if s.binary, err = process.Build(s.dir); err != nil {
			return err
		}
	}

	var results report
	inTurn := func(store string, scenarios []scenario) {
		for _, one := range scenarios {
			if chosen.MatchString(one.name) && (one.only == "" || one.only == store) && ctx.Err() == nil {
				(&trial{ctx: ctx, settings: s, name: one.name, store: store, report: &results}).run(one.run)
			}
		}
	}
	for _, store := range stores {
		inTurn(store, timed)
	}
	var lanes sync.WaitGroup
	for _, store := range stores {
		lanes.Go(func() { inTurn(store, soaks) })
		lanes.Go(func() { inTurn(store, drills) })
	}
	lanes.Wait()

	fmt.Print(results.markdown())
	switch {
	case len(results.rows[failures]) > 0:
		return errors.New("a claim does not hold")
	case len(results.rows) == 0:
		return errors.New("no scenario ran")
	}
	return ctx.Err()
}
