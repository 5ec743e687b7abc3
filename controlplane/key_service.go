package controlplane

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// keyScheduleInterval is how late a scheduled rotation may be.
const keyScheduleInterval = time.Second

type keyService struct{ *Controller }

func (s keyService) ListKeys(ctx context.Context, request *waybillv1.ListKeysRequest) (*waybillv1.ListKeysResponse, error) {
	keys, err := s.catalog.Keys(ctx, request.GetGateway())
	return &waybillv1.ListKeysResponse{Keys: keys}, err
}

func (s keyService) RotateKeys(ctx context.Context, request *waybillv1.RotateKeysRequest) (*waybillv1.RotateKeysResponse, error) {
	rotate, gateway := s.catalog.RotateKeys, request.GetGateway()
	if request.GetEmergency() {
		rotate = s.catalog.WithdrawKeys
	}
	version, err := rotate(ctx, author(ctx), gateway)
	if err != nil {
		return nil, err
	}
	response := &waybillv1.RotateKeysResponse{Version: version}
	if request.GetEmergency() {
		replicas, err := s.confirmations(ctx, version, defaultConfirmWait)
		if err != nil {
			return nil, err
		}
		response.Replicas = slices.DeleteFunc(replicas, func(c *waybillv1.ReplicaConfirmation) bool { return c.GetGateway() != gateway })
	}
	response.Keys, err = s.catalog.Keys(ctx, gateway)
	return response, err
}

// keepKeySchedule rotates keys as they fall due, until ctx ends.
func (c *Controller) keepKeySchedule(ctx context.Context) {
	ticker := time.NewTicker(keyScheduleInterval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := c.catalog.KeepKeySchedule(ctx)
		if errors.Is(err, ledger.ErrAmended) {
			continue // Another controller came first, perhaps with this very change.
		}
		if err != nil && !failing && ctx.Err() == nil {
			c.logger.Warn("cannot keep the schedule of token keys; retrying", "error", err)
		}
		failing = err != nil
	}
}
