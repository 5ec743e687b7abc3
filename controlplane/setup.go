package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/controlplane/vault"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/resource"
)

const logKeyPurpose = "log key"

// firstStart is the author of what setUp makes.
const firstStart = "first start"

// errSetUpMeanwhile stops a first start that stalled for so long that another took over.
var errSetUpMeanwhile = errors.New("another controller has set the database up meanwhile: start again")

const sameKeyAdvice = "--key-file must hold the key of the controller that set the database up"

// loadKeys opens the key file and the log's key, making both for a new database.
func (c *Controller) loadKeys(ctx context.Context, config Config) (*vault.Vault, ledger.Key, error) {
	rows, err := c.db.Sealed(ctx, logKeyPurpose)
	if err != nil {
		return nil, ledger.Key{}, err
	}
	keys, err := vault.Load(config.KeyFile)
	if errors.Is(err, fs.ErrNotExist) && len(rows) == 0 {
		if err = vault.Create(config.KeyFile); err == nil {
			keys, err = vault.Load(config.KeyFile)
		}
	}
	if errors.Is(err, fs.ErrNotExist) && len(rows) > 0 {
		return nil, ledger.Key{}, fmt.Errorf("%w; %s", err, sameKeyAdvice)
	} else if err != nil {
		return nil, ledger.Key{}, err
	}
	c.db.SetKey(keys.RowKey)
	if len(rows) == 0 {
		text, err := ledger.NewKey()
		if err != nil {
			return nil, ledger.Key{}, err
		}
		rows = append(rows, keys.Seal(logKeyPurpose, "log", []byte(text), config.Now()))
		err = c.db.Write(ctx, func(tx store.Tx) error {
			if made, err := tx.Sealed(ctx, logKeyPurpose); err != nil || len(made) > 0 {
				return cmp.Or(err, errSetUpMeanwhile)
			}
			return tx.PutSealed(ctx, rows[0])
		})
		if err != nil {
			return nil, ledger.Key{}, err
		}
	}
	text, err := keys.Open(rows[0])
	if err != nil {
		return nil, ledger.Key{}, fmt.Errorf("%w; %s", err, sameKeyAdvice)
	}
	key, err := ledger.ParseKey(string(text))
	return keys, key, err
}

// setUp makes the two tokens and the default gateway, if the log is empty. The
// gateway comes last, so a first start that is cut short is done over.
func (c *Controller) setUp(ctx context.Context, config Config) error {
	state, err := c.catalog.Current(ctx)
	if errors.Is(err, ledger.ErrDamaged) {
		return nil // It starts, unready, so that the damage can be examined.
	} else if err != nil {
		return err
	}
	if state.Version > 0 {
		return c.checkGatewayURL(ctx, state, config)
	}
	tokens, err := newFirstTokens(config, firstStart)
	if err != nil {
		return err
	}
	for _, token := range tokens.rows {
		err := c.db.Write(ctx, func(tx store.Tx) error {
			if _, err := tx.LastCommit(ctx); !errors.Is(err, store.ErrNotFound) {
				return cmp.Or(err, errSetUpMeanwhile)
			}
			return tx.PutToken(ctx, token)
		})
		if err != nil {
			return err
		}
	}
	if err := tokens.write(config.DataDir); err != nil {
		return err
	}
	gateway := catalog.NewDefaultGateway(cmp.Or(config.GatewayURL, config.ReplicaURL, catalog.DefaultURL))
	if _, err := c.catalog.Apply(ctx, firstStart, &waybillv1.ApplyResourcesRequest{Resources: []*waybillv1.Resource{gateway}}); err != nil {
		return fmt.Errorf("make the default gateway: %w", err)
	}
	return nil
}

// checkGatewayURL sees that no start is given a URL and quietly serves under another.
// Moving a gateway ends all its tokens, so only an admin's logged change does that.
// A URL that it has been moved from is only a setting left behind, and stops nothing.
func (c *Controller) checkGatewayURL(ctx context.Context, state *catalog.State, config Config) error {
	stored, given := state.GatewayURL(catalog.DefaultGateway), strings.TrimRight(config.GatewayURL, "/")
	if given == "" {
		if config.ReplicaURL != "" && config.ReplicaURL != stored {
			c.logger.Warn("tokens and cards carry the Gateway's url, which is not where it listens; apply changes it", "url", stored, "listening", config.ReplicaURL)
		}
		return nil
	}
	for version := state.Version; version > 0; {
		gateway, err := c.catalog.Get(ctx, resource.Key{Kind: "Gateway", Name: catalog.DefaultGateway}, version)
		if err != nil {
			return err
		}
		if gateway.GetGateway().GetUrl() == given {
			if given != stored {
				c.logger.Warn("--gateway-url is out of date: an admin has moved the Gateway since", "url", stored, "given", given)
			}
			return nil
		}
		version = resource.Version(gateway) - 1
	}
	return fmt.Errorf("--gateway-url is %s, but the Gateway %q in %s has the url %s; to move it, start without the flag and apply the Gateway with its new url",
		given, catalog.DefaultGateway, store.Describe(cmp.Or(config.Database, config.DataDir)), stored)
}
