package controlplane

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/signin"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/durable"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// nextAdminTokenFile holds a new token from before its commit until after it, so
// that a crash at any point leaves the working one on disk.
const nextAdminTokenFile = AdminTokenFile + ".next"

type accessService struct{ *Controller }

func (s accessService) GetCaller(ctx context.Context, _ *waybillv1.GetCallerRequest) (*waybillv1.GetCallerResponse, error) {
	v := visitOf(ctx)
	response := &waybillv1.GetCallerResponse{Author: v.author}
	for _, r := range []role{admin, auditor} {
		if slices.Contains(v.roles, r) {
			response.Roles = append(response.Roles, string(r))
		}
	}
	if v.principal != nil {
		response.Display = v.principal.Display
	}
	if !v.sessionEnd.IsZero() {
		response.ExpireTime = timestamppb.New(v.sessionEnd)
	}
	return response, nil
}

func (s accessService) SignOut(ctx context.Context, _ *waybillv1.SignOutRequest) (*waybillv1.SignOutResponse, error) {
	v := visitOf(ctx)
	if !signin.IsToken(v.credential) {
		return nil, connect.NewError(connect.CodeFailedPrecondition, "only a token from signing in can be signed out")
	}
	return &waybillv1.SignOutResponse{}, s.desk.End(ctx, v.author, v.credential)
}

func (s accessService) RotateAdminToken(ctx context.Context, _ *waybillv1.RotateAdminTokenRequest) (*waybillv1.RotateAdminTokenResponse, error) {
	ctx = context.WithoutCancel(ctx)
	s.rotating.Lock()
	defer s.rotating.Unlock()
	if err := s.finishRotation(ctx); err != nil {
		return nil, err
	}
	text := newToken()
	if err := durable.WriteLine(filepath.Join(s.dataDir, nextAdminTokenFile), text); err != nil {
		return nil, err
	}
	version, err := s.catalog.ReplaceToken(ctx, author(ctx), store.Token{Hash: receipt.Hash(text), Name: AdminTokenFile, Role: string(admin)})
	return &waybillv1.RotateAdminTokenResponse{Version: version}, errors.Join(err, s.finishRotation(ctx))
}

// finishRotation puts the next admin token in place if it was committed, and
// otherwise drops it.
func (c *Controller) finishRotation(ctx context.Context) error {
	next := filepath.Join(c.dataDir, nextAdminTokenFile)
	text, err := os.ReadFile(next)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// Only a transaction is sure to come after a commit whose answer was lost.
	err = c.db.Write(ctx, func(tx store.Tx) error {
		_, err := tx.Token(ctx, receipt.Hash(strings.TrimSpace(string(text))))
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		return os.Remove(next)
	} else if err != nil {
		return err
	}
	return durable.Rename(next, filepath.Join(c.dataDir, AdminTokenFile))
}
