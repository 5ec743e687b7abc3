package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/vault"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/ruling"
	"github.com/waybill-gateway/waybill/internal/tokenkey"
)

const (
	defaultKeyRotation = "720h"
	neverRotate        = "never"

	// keyNotice is the least time for which a key is published before it signs.
	// The JWKS may be cached for five minutes, and some verifiers take longer.
	keyNotice = time.Hour
	// keyMargin is how long a retired key outlasts the last chain that it signed for.
	// It covers the JWTs for clouds, which belong to no chain, and clocks that differ.
	keyMargin = time.Hour
)

// Where a key is among a Keyring's token keys. The retired are newest first.
const (
	signingKey = iota
	nextKey
	firstRetiredKey
)

// ErrTooSoon is wrapped by the error for a rotation that could fail calls.
var ErrTooSoon = errors.New("upstreams may not have fetched the next key yet")

// A ring is one gateway's keys as they are stored, and its settings for them.
type ring struct {
	*waybillv1.Keyring
	gateway string
	// period is how long a key signs, or 0 if only a command ends that.
	period time.Duration
	// retention is how long a key stays published once it has retired.
	retention time.Duration
}

func newKeyring(now time.Time) (*waybillv1.Keyring, error) {
	signing, signingErr := newKey(now)
	next, nextErr := newKey(now)
	return &waybillv1.Keyring{TokenKeys: []*waybillv1.TokenKey{signing, next}, MacKey: vault.Random(), SecretKey: vault.Random()}, errors.Join(signingErr, nextErr)
}

func newKey(now time.Time) (*waybillv1.TokenKey, error) {
	key, err := tokenkey.New()
	if err == nil {
		key.StartTime = timestamppb.New(now)
	}
	return key, err
}

func newRing(gateway *waybillv1.Gateway, keyring *waybillv1.Keyring) (*ring, error) {
	limits, err := ruling.LimitsOf(gateway)
	r := &ring{Keyring: keyring, gateway: gateway.GetName(), retention: limits.ChainLifetime + keyMargin}
	if period := cmp.Or(gateway.GetKeyRotation(), defaultKeyRotation); err == nil && period != neverRotate {
		r.period, err = time.ParseDuration(period)
	}
	return r, err
}

// rotate has the next key sign, and retires the one that did.
func (r *ring) rotate(now time.Time) error {
	fresh, err := newKey(now)
	if err != nil {
		return err
	}
	retiring, next := r.TokenKeys[signingKey], r.TokenKeys[nextKey]
	retiring.PrivateKey, retiring.StartTime, next.StartTime = nil, fresh.GetStartTime(), fresh.GetStartTime()
	r.TokenKeys = slices.Replace(r.TokenKeys, 0, firstRetiredKey, next, fresh, retiring)
	r.Rotations++
	return nil
}

// checkNotice refuses to rotate to a key that a cached JWKS may lack. Every JWKS
// that had a gateway's first key had its second.
func (r *ring) checkNotice(now time.Time) error {
	if known := r.TokenKeys[nextKey].GetStartTime().AsTime().Add(keyNotice); r.GetRotations() > 0 && now.Before(known) {
		return fmt.Errorf("%w; rotate after %s", ErrTooSoon, known.Format(time.RFC3339))
	}
	return nil
}

// withdraw drops, from a policy version on, all that a replica could have leaked and
// that gives access. No replica has had the next key, which upstreams already trust.
func (r *ring) withdraw(now time.Time, version int64) error {
	if err := r.rotate(now); err != nil {
		return err
	}
	r.TokenKeys, r.SecretKey, r.WithdrawnVersion = r.TokenKeys[:firstRetiredKey], vault.Random(), version
	return nil
}

// keepSchedule does what is due, and returns the action to log.
func (r *ring) keepSchedule(now time.Time) (action string, err error) {
	action = unchanged
	due := func(place int) bool {
		end, ends := r.end(place)
		return ends && !now.Before(end)
	}
	for last := len(r.TokenKeys) - 1; last >= firstRetiredKey && due(last); last-- {
		r.TokenKeys, action = r.TokenKeys[:last], updated
	}
	if due(signingKey) {
		return rotated, r.rotate(now)
	}
	return action, nil
}

// end returns when the key in a place is due to move on, if it ever is.
func (r *ring) end(place int) (_ time.Time, ends bool) {
	stay := r.period
	if place >= firstRetiredKey {
		stay = r.retention
	}
	return r.TokenKeys[place].GetStartTime().AsTime().Add(stay), stay > 0
}

// describe returns the keys, newest first.
func (r *ring) describe() ([]*waybillv1.KeyInfo, error) {
	states := [...]string{signingKey: "signing", nextKey: "next", firstRetiredKey: "retired"}
	infos := make([]*waybillv1.KeyInfo, len(r.TokenKeys))
	for place, key := range r.TokenKeys {
		public, err := tokenkey.Public(key)
		if err != nil {
			return nil, err
		}
		infos[place] = &waybillv1.KeyInfo{Gateway: r.gateway, Id: public.KeyID, State: states[min(place, firstRetiredKey)], StartTime: key.GetStartTime()}
		if end, ends := r.end(place); ends {
			infos[place].EndTime = timestamppb.New(end)
		}
	}
	infos[signingKey], infos[nextKey] = infos[nextKey], infos[signingKey]
	return infos, nil
}
