package evidence

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/replay"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// maxOfferedBytes bounds the resources that wait for a change to name them.
const maxOfferedBytes = 1 << 30

// A history follows the changes in a log, and knows the resources in force.
type history struct {
	version int64
	inForce map[resource.Key]*waybillv1.SnapshotResource
	// wanted has the digests of those in force whose text has not been found yet.
	wanted map[resource.Key]string
	// offered has the texts that no change has named yet, by digest.
	offered      map[string][]byte
	offeredBytes int

	// compiled is the configuration at compiledVersion.
	compiled        *replay.Config
	compiledVersion int64
}

func (h *history) offer(body []byte) error {
	if h.offered == nil {
		h.offered = map[string][]byte{}
	}
	digest := receipt.Digest(body)
	if h.offeredBytes += len(body); h.offered[digest] != nil || h.offeredBytes > maxOfferedBytes {
		return errUnnamedResource
	}
	h.offered[digest] = body
	return nil
}

var errUnnamedResource = errors.New("the run holds a resource that no change in the log names")

func (h *history) apply(entry *waybillv1.Entry) error {
	change := entry.GetChange()
	if receipt.VersionBefore(change) != h.version {
		return damageAt(entry.GetIndex(), "it begins policy version %d, but the change before it began version %d: a change is missing", change.GetVersion(), h.version)
	}
	if h.version = change.GetVersion(); h.inForce == nil {
		h.inForce, h.wanted = map[resource.Key]*waybillv1.SnapshotResource{}, map[resource.Key]string{}
	}
	for _, changed := range change.GetResources() {
		key := resource.KeyOf(changed.GetRef())
		if changed.GetDigest() == "" { // a deletion, or a secret
			delete(h.inForce, key)
			delete(h.wanted, key)
			continue
		}
		created := h.version
		if earlier := h.inForce[key]; earlier != nil {
			created = earlier.GetCreated()
		}
		h.inForce[key], h.wanted[key] = &waybillv1.SnapshotResource{Created: created}, changed.GetDigest()
	}
	return nil
}

// resolve finds the text of every resource in force at an entry.
func (h *history) resolve(index int64) error {
	for key, digest := range h.wanted {
		body, item := h.offered[digest], h.inForce[key]
		if item.Resource = new(waybillv1.Resource); body == nil || proto.Unmarshal(body, item.GetResource()) != nil {
			return damageAt(index, "the text of %s, which is in force there, is missing or has been altered", key)
		}
		h.offeredBytes -= len(body)
		delete(h.offered, digest)
		delete(h.wanted, key)
	}
	return nil
}

func (h *history) finish(last int64) error {
	if err := h.resolve(last); err != nil || len(h.offered) == 0 {
		return err
	}
	return errUnnamedResource
}

// config returns the resources in force, which must be resolved, compiled.
func (h *history) config() (*replay.Config, error) {
	if h.compiled == nil {
		h.compiled = new(replay.Config)
	} else if h.compiledVersion == h.version {
		return h.compiled, nil
	}
	resources := make([]*waybillv1.SnapshotResource, 0, len(h.inForce))
	for _, item := range h.inForce {
		resources = append(resources, item)
	}
	compiled, err := h.compiled.Next(resources)
	if err != nil {
		return nil, fmt.Errorf("compile policy version %d: %w", h.version, err)
	}
	h.compiled, h.compiledVersion = compiled, h.version
	return compiled, nil
}
