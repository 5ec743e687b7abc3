package identity

import (
	"log/slog"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// ProbeKeys gets a provider's keys as a replica would. It returns how many can
// verify a JWT, and why others that were meant to cannot.
func ProbeKeys(spec *waybillv1.IdentityProvider) (usable int, faults []error, err error) {
	source, err := newKeySource(originOf(spec), slog.New(slog.DiscardHandler))
	if err != nil {
		return 0, nil, err
	}
	set := source.inline
	if set == nil {
		if set, err = source.fetcher.fetch(); err != nil {
			return 0, nil, err
		}
	}
	return len(set.keys), set.faults, nil
}
