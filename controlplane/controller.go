// Package controlplane is the controller: it owns all state, and serves the admin
// API and the replicas on one handler.
//
// This package is the edge: who may call what, how messages are read, and how errors
// are worded. The configuration is in package catalog, and the log in package ledger.
package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/connection"
	"github.com/waybill-gateway/waybill/controlplane/console"
	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/signin"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/controlplane/vault"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/quota"
)

// The files in the data folder.
const (
	AdminTokenFile   = "admin.token"
	ReplicaTokenFile = "replica.token"
	DatabaseFile     = "waybill.db"
	KeyFile          = "encryption.key"
	lockFile         = "lock"
)

// Config says how to run a controller.
type Config struct {
	DataDir string
	// Database is the URL of a PostgreSQL database, which several controllers may
	// share. The default is SQLite in DataDir.
	Database string
	// KeyFile holds the key that the database's keys and secrets are encrypted
	// under. The default is in DataDir. The first start makes it if it is missing.
	KeyFile string
	// FirstAdminTokenFile and FirstReplicaTokenFile hold tokens that the first start
	// adopts, in place of making its own and writing them to DataDir.
	FirstAdminTokenFile, FirstReplicaTokenFile string
	// GatewayURL is the URL that the first start gives the Gateway "default". A
	// later start refuses one that the gateway has never had.
	GatewayURL string
	// ReplicaURL is where a replica in this process listens, if one does. It stands
	// in for a missing GatewayURL at the first start.
	ReplicaURL string
	// URL is the controller's own, as browsers reach it. Without it, nothing links to the console.
	URL    string
	Logger *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
	// Now is the clock. The default is time.Now.
	Now func() time.Time
}

// A Controller is an http.Handler for every service.
type Controller struct {
	db      *store.DB
	log     *ledger.Ledger
	catalog *catalog.Catalog
	logger  *slog.Logger
	now     func() time.Time
	routes  http.Handler

	health  health
	quota   *quota.Quota
	metrics metrics

	dataDir     string
	directories directories
	desk        *signin.Desk
	connections *connection.Keeper
	console     *console.Console
	roster      *roster
	refusals    refusalQuota
	// rotating is held while admin.token is replaced.
	rotating sync.Mutex

	draining context.Context
	drain    context.CancelFunc
	// serving is read-locked by each request, so that Close can wait for them.
	serving sync.RWMutex
	// closers undo Open, last first.
	closers []func() error
}

// Open starts a controller on a data folder, setting it up if it is new.
func Open(ctx context.Context, config Config) (_ *Controller, err error) {
	config.KeyFile = cmp.Or(config.KeyFile, filepath.Join(config.DataDir, KeyFile))
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.Now == nil {
		config.Now = time.Now
	}
	c := &Controller{logger: config.Logger, now: config.Now, dataDir: config.DataDir}
	c.quota = quota.New(quota.Limits{CallsPerCaller: maxCallsPerCaller}, maxRequestBytes)
	c.directories.keys = identity.NewKeyCache(c.logger)
	c.draining, c.drain = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Close())
		}
	}()

	if err := c.lock(config.DataDir); err != nil {
		return nil, err
	}
	if c.db, err = openDatabase(ctx, config); err != nil {
		return nil, err
	}
	c.closers = append(c.closers, c.db.Close)
	// Of controllers that start together on an empty database, one sets it up.
	var keys *vault.Vault
	if err := c.db.Alone(ctx, "start", func() (err error) { keys, err = c.load(ctx, config); return err }); err != nil {
		return nil, err
	}
	if err := markFolder(config); err != nil {
		return nil, err
	}
	if err := c.finishRotation(ctx); err != nil {
		return nil, err
	}
	c.console = console.New(console.Config{API: c, Enter: c.enterPage, DB: c.db, URL: config.URL, Logger: c.logger, Now: c.now})
	var jobs sync.WaitGroup
	clerk := &approval.Clerk{DB: c.db, Webhook: c.catalog.Webhook, RequestPages: c.console.RequestPages(), Logger: c.logger, Now: c.now}
	c.roster = newRoster(c.db, c.now)
	jobs.Go(func() { c.roster.keep(c.draining) })
	jobs.Go(func() { clerk.Run(c.draining) })
	jobs.Go(func() { c.keepKeySchedule(c.draining) })
	c.closers = append(c.closers, func() error {
		jobs.Wait()
		_ = c.roster.flush(context.Background())
		return nil
	})
	c.connections = &connection.Keeper{DB: c.db, Log: c.log, Catalog: c.catalog, Vault: keys, Logger: c.logger, Now: c.now}
	c.closers = append(c.closers, c.connections.Close)
	c.desk = c.newDesk(keys)
	c.metrics = c.newMetrics(config.Metrics)
	c.routes = c.newRoutes()
	c.checkLog(ctx)
	jobs.Go(func() { c.keepHealth(c.draining) })
	return c, nil
}

// load reads the keys, the log and the catalog, and makes them if the database is new.
func (c *Controller) load(ctx context.Context, config Config) (*vault.Vault, error) {
	keys, logKey, err := c.loadKeys(ctx, config)
	if err != nil {
		return nil, err
	}
	if c.log, err = ledger.Open(ctx, ledger.Config{Reader: c.db.Reader, Writer: c.db, Key: logKey, Logger: c.logger, Now: config.Now}); err != nil {
		return nil, err
	}
	c.closers = append(c.closers, func() error { c.log.Close(); return nil })
	c.catalog = catalog.New(c.db.Reader, c.log, keys, config.Now, c.permit)
	return keys, c.setUp(ctx, config)
}

// lock makes the folder this controller's until it closes or its process ends.
func (c *Controller) lock(folder string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(folder, lockFile), flock.SetPermissions(0o600))
	if locked, err := lock.TryLock(); err != nil {
		return fmt.Errorf("lock %s: %w", folder, err)
	} else if !locked {
		return fmt.Errorf("another controller is using %s", folder)
	}
	c.closers = append(c.closers, lock.Close)
	return nil
}

// Drain ends the open streams, and leaves other calls to finish.
func (c *Controller) Drain() {
	c.Retire()
	c.drain()
}

// Close waits for the calls in progress, and releases the data folder.
func (c *Controller) Close() (err error) {
	c.Drain()
	c.serving.Lock()
	defer c.serving.Unlock()
	for _, closer := range slices.Backward(c.closers) {
		err = errors.Join(err, closer())
	}
	c.closers = nil
	return err
}
