package approval

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/trust"
)

const (
	eventType = "access_request.opened"

	tick            = 250 * time.Millisecond
	sweepInterval   = time.Hour
	deliveryTimeout = 15 * time.Second
	// claimFor is how long other controllers leave a delivery to the one that began it.
	claimFor      = deliveryTimeout + 5*time.Second
	maxDeliveries = 16
	// The pause after a failure doubles from the first to the longest.
	firstPause, longestPause = 5 * time.Second, 5 * time.Minute
)

// SigningKey returns the key in a Standard Webhooks secret.
func SigningKey(secret string) ([]byte, error) {
	encoded, prefixed := strings.CutPrefix(secret, "whsec_")
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !prefixed || err != nil || len(key) < 24 || len(key) > 64 {
		return nil, errors.New(`a webhook's secret must be "whsec_" and 24 to 64 random bytes in base64`)
	}
	return key, nil
}

// A Clerk does what follows commits: it announces each new request to its gateway's
// webhook, at least once for as long as the request is open, and deletes old ones.
// Its schedule is in the store, so a restart loses nothing, and of several
// controllers only one makes each attempt.
type Clerk struct {
	DB *store.DB
	// Webhook returns a gateway's webhook and its secret's value, or nil if it has none.
	Webhook func(ctx context.Context, gateway string) (*waybillv1.Webhook, string, error)
	// RequestPages, with an id after it, is the URL of a request's page. It may be empty.
	RequestPages string
	Logger       *slog.Logger
	Now          func() time.Time
}

// Run works until ctx ends. Each gateway's requests are announced apart from the
// others', so that a slow webhook delays only its own.
func (c *Clerk) Run(ctx context.Context) {
	var busy sync.Map // of gateways
	var announcers sync.WaitGroup
	defer announcers.Wait()
	var swept time.Time
	for ctx.Err() == nil {
		now := c.Now()
		gateways, err := c.DB.GatewaysToAnnounce(ctx, now.UnixNano())
		for _, gateway := range gateways {
			if _, taken := busy.LoadOrStore(gateway, true); !taken {
				announcers.Go(func() {
					defer busy.Delete(gateway)
					c.rest(ctx, c.announceDue(ctx, gateway))
				})
			}
		}
		if err == nil && now.Sub(swept) >= sweepInterval {
			swept = now
			err = c.DB.Write(ctx, func(tx store.Tx) error { return tx.DeleteRequests(ctx, now.Add(-KeptFor).UnixNano()) })
		}
		c.rest(ctx, err)
	}
}

// rest pauses after some work, and for longer if that failed.
func (c *Clerk) rest(ctx context.Context, err error) {
	pause := tick
	if err != nil && ctx.Err() == nil {
		c.Logger.Error("cannot keep up access requests", "error", err)
		pause = firstPause
	}
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}

// announceDue announces all that is due at one gateway, a batch at a time.
func (c *Clerk) announceDue(ctx context.Context, gateway string) error {
	for {
		due, err := c.claim(ctx, gateway, c.Now())
		if err == nil && len(due) > 0 {
			err = c.announce(ctx, due)
		}
		if err != nil || len(due) < maxDeliveries {
			return err
		}
	}
}

// claim returns requests that are due to be announced, and puts off their next turn.
func (c *Clerk) claim(ctx context.Context, gateway string, now time.Time) (due []store.Request, err error) {
	err = c.DB.Write(ctx, func(tx store.Tx) error {
		due, err = tx.RequestsToAnnounce(ctx, gateway, now.UnixNano(), maxDeliveries)
		for _, row := range due {
			err = cmp.Or(err, tx.ScheduleAnnouncement(ctx, row.ID, new(now.Add(claimFor).UnixNano()), row.Attempts))
		}
		return err
	})
	return due, err
}

func (c *Clerk) announce(ctx context.Context, due []store.Request) error {
	retries := make([]*int64, len(due))
	var deliveries sync.WaitGroup
	for i, row := range due {
		deliveries.Go(func() {
			if err := c.deliver(ctx, row); err != nil && ctx.Err() != nil {
				retries[i] = new(c.Now().UnixNano())
			} else if err != nil {
				pause := min(firstPause<<min(row.Attempts, 10), longestPause)
				retries[i] = new(c.Now().Add(pause).UnixNano())
				c.Logger.Warn("the webhook for a request failed", "request", row.ID, "retry", pause, "error", err)
			}
		})
	}
	deliveries.Wait()
	// A controller that is stopping still says what it has sent.
	ctx = context.WithoutCancel(ctx)
	return c.DB.Write(ctx, func(tx store.Tx) error {
		for i, row := range due {
			if err := tx.ScheduleAnnouncement(ctx, row.ID, retries[i], row.Attempts+1); err != nil {
				return err
			}
		}
		return nil
	})
}

// deliver returns nil once there is nothing more to do for a request.
func (c *Clerk) deliver(ctx context.Context, row store.Request) error {
	r, err := decode(row, c.Now())
	if err != nil || r.GetState() != receipt.RequestOpen {
		return err
	}
	webhook, secret, err := c.Webhook(ctx, r.GetGateway())
	if err != nil || webhook == nil {
		return err
	}
	request, err := c.signedEvent(ctx, webhook.GetUrl(), secret, r)
	if err != nil {
		return err
	}
	tlsConfig, err := trust.TLSConfig(webhook.GetCa())
	if err != nil {
		return err
	}
	client := http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, DisableKeepAlives: true},
		Timeout:   deliveryTimeout, CheckRedirect: trust.NoRedirects,
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err // without the URL, whose path may be a capability
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", response.StatusCode)
	}
	return nil
}

// signedEvent returns the delivery of a new request. Its id is the same in every attempt.
func (c *Clerk) signedEvent(ctx context.Context, address, secret string, r *waybillv1.AccessRequest) (*http.Request, error) {
	key, err := SigningKey(secret)
	if err != nil {
		return nil, err
	}
	// Any argument may be a secret, so only those that the operator named leave the controller.
	if len(r.GetReview().GetShow()) == 0 {
		r.Shown = nil
	}
	data, err := protojson.Marshal(r)
	if err != nil {
		return nil, err
	}
	event := map[string]any{"type": eventType, "timestamp": r.GetCreateTime().AsTime(), "data": json.RawMessage(data)}
	if c.RequestPages != "" {
		event["url"] = c.RequestPages + r.GetId()
	}
	body, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	timestamp := strconv.FormatInt(c.Now().Unix(), 10)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(r.GetId() + "." + timestamp + "."))
	mac.Write(body)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Webhook-Id", r.GetId())
	request.Header.Set("Webhook-Timestamp", timestamp)
	request.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	return request, nil
}
