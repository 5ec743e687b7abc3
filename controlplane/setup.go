package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/controlplane/vault"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const logKeyPurpose = "log key"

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
	if err != nil {
		return nil, ledger.Key{}, err
	}
	if len(rows) == 0 {
		text, err := ledger.NewKey()
		if err != nil {
			return nil, ledger.Key{}, err
		}
		rows = append(rows, keys.Seal(logKeyPurpose, "log", []byte(text), config.Now()))
		if err := c.db.Write(ctx, func(tx store.Tx) error { return tx.PutSealed(ctx, rows[0]) }); err != nil {
			return nil, ledger.Key{}, err
		}
	}
	text, err := keys.Open(rows[0])
	if err != nil {
		return nil, ledger.Key{}, err
	}
	key, err := ledger.ParseKey(string(text))
	return keys, key, err
}

// setUp makes the two tokens and the default gateway, if the log is empty. The
// gateway comes last, so a first start that is cut short is done over.
func (c *Controller) setUp(ctx context.Context, config Config) error {
	state, err := c.catalog.Current(ctx)
	if err != nil {
		return err
	}
	if state.Version > 0 {
		if stored := state.GatewayURL(catalog.DefaultGateway); config.GatewayURL != "" && stored != strings.TrimRight(config.GatewayURL, "/") {
			c.logger.Info("the default gateway keeps its stored URL; apply changes it", "url", stored)
		}
		return nil
	}
	for _, token := range []store.Token{
		{Name: AdminTokenFile, Role: string(admin)},
		{Name: ReplicaTokenFile, Role: string(replica), Gateway: catalog.DefaultGateway},
	} {
		text := newToken()
		token.Hash = hashToken(text)
		if err := c.db.Write(ctx, func(tx store.Tx) error { return tx.PutToken(ctx, token) }); err != nil {
			return err
		}
		if err := vault.WriteFile(filepath.Join(config.DataDir, token.Name), text); err != nil {
			return err
		}
	}
	gateway := catalog.NewDefaultGateway(cmp.Or(config.GatewayURL, catalog.DefaultURL))
	if _, err := c.catalog.Apply(ctx, "first start", &waybillv1.ApplyResourcesRequest{Resources: []*waybillv1.Resource{gateway}}); err != nil {
		return fmt.Errorf("make the default gateway: %w", err)
	}
	return nil
}
