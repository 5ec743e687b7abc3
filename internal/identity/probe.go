package identity

import "context"

// ProbeKeys gets the keys of the provider of a name afresh. It returns how many can
// verify a JWT, and why others that were meant to cannot.
func (p *Providers) ProbeKeys(ctx context.Context, name string) (usable int, faults []error, err error) {
	source := p.byName[name].source
	set := source.inline
	if set == nil {
		if set, err = source.fetcher.fetchKeys(ctx); err != nil {
			return 0, nil, err
		}
	}
	return len(set.keys), set.faults, nil
}

// Probe fetches the issuer's metadata afresh, and says what is wrong with it.
func (l Login) Probe(ctx context.Context) error {
	_, err := l.provider.source.fetcher.fetchEndpoints(ctx)
	return err
}
