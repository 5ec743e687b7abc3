package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/durable"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/textfile"
)

// tokenForm admits what newToken makes, and nothing shorter.
var tokenForm = regexp.MustCompile(`^waybill_[A-Za-z0-9]{26,256}$`)

// firstTokens are the two that a first start or a restore begins with.
type firstTokens struct {
	rows []store.Token
	// made has the text of each that was not given, by the name of its file.
	made map[string]string
}

func newFirstTokens(config Config, author string) (firstTokens, error) {
	t := firstTokens{made: map[string]string{}, rows: []store.Token{
		{Name: AdminTokenFile, Role: string(admin)},
		{Name: ReplicaTokenFile, Role: string(replica), Gateway: catalog.DefaultGateway},
	}}
	for i, given := range []string{config.FirstAdminTokenFile, config.FirstReplicaTokenFile} {
		row, text := &t.rows[i], newToken()
		if given == "" {
			t.made[row.Name] = text
		} else if read, err := textfile.Read(given); err != nil {
			return t, fmt.Errorf("read the file that stands in for %s: %w", row.Name, errors.Unwrap(err)) // The path could be a token.
		} else if text = strings.TrimSpace(string(read)); !tokenForm.MatchString(text) {
			return t, fmt.Errorf("%s must hold waybill_ and then at least 26 random letters and digits", given)
		}
		row.Hash, row.Author, row.Created = receipt.Hash(text), author, config.Now().UnixNano()
	}
	if bytes.Equal(t.rows[0].Hash, t.rows[1].Hash) {
		return t, errors.New("the admin's token and the replicas' must differ")
	}
	return t, nil
}

// write puts those that were made in the data folder.
func (t firstTokens) write(folder string) error {
	for name, text := range t.made {
		if err := durable.WriteLine(filepath.Join(folder, name), text); err != nil {
			return err
		}
	}
	return nil
}

// checkUnknown refuses a token that a backup holds, since it may have been revoked.
func (t firstTokens) checkUnknown(ctx context.Context, backup *store.DB) error {
	for _, row := range t.rows {
		if _, err := backup.Token(ctx, row.Hash); err == nil {
			return fmt.Errorf("the token given for %s is one of the backup's, which a restore ends: give a new one", row.Name)
		} else if !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return nil
}
