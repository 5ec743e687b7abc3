package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/go-jose/go-jose/v4"

	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/relay"
)

const (
	partner         = "https://partner.example.com"
	partnerResource = `{kind: IdentityProvider, name: partner, issuer: %q, jwksUrl: "http://%s", audiences: [waybill], subjects: ["*"], principalKind: person}`
)

// providerOutage has a second provider go away, and come back with one of its two keys
// replaced. All the while, the load calls with both providers' people, and exchanges JWTs
// of the first provider and of the key that stays. None of that may fail.
func providerOutage(t *trial) {
	c := t.newCluster(layout{})
	kept, old, next := t.newKey(), t.newKey(), t.newKey()
	var published atomic.Pointer[jose.JSONWebKeySet]
	published.Store(t.keySet(kept, old))
	keys := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(published.Load())
	}))
	t.cleanup(keys.Close)
	var links []*relay.Relay
	c.apply(partnerResource, partner, t.relayTo(keys.Listener.Addr().String(), &links))
	for i := range callers {
		c.addCaller(c.entrances[i%len(c.entrances)], c.newcomer(partner, old))
	}
	signedBy := func(key *localidp.Issuer) *call { return exchange(c.newcomer(partner, key)) }
	unaffected := func() *call { return exchange(c.newcomer(c.issuer.URL(), c.issuer)) }
	c.startLoad(unaffected, func() *call { return signedBy(kept) })

	// The audit checks that each of these calls gets what it wants.
	const unavailable = "could not be fetched"
	for _, fault := range []func(){links[0].Stall, links[0].Cut} {
		fault()
		for _, replica := range c.replicas {
			c.send(t.ctx, replica.url, signedBy(next).wanting(unavailable))
			c.send(t.ctx, replica.url, signedBy(old))
		}
	}
	late := c.startReplica("the replica that starts in the outage")
	c.send(t.ctx, late.url, signedBy(kept).wanting(unavailable))
	c.send(t.ctx, late.url, unaffected())
	c.send(t.ctx, late.url, c.tool("do_echo", 0, "0").as(c.tokens[callers]))

	published.Store(t.keySet(kept, next))
	links[0].Mend()
	replicas := append([]*server{late}, c.replicas...)
	took := t.await("the new key to be accepted", func() bool {
		accepted := true
		for _, replica := range replicas {
			k := signedBy(next)
			k.read(c.client.Do(k.request(t.ctx, replica.url)))
			accepted = accepted && k.asExpected()
		}
		return accepted
	})
	t.note("Every replica took the new key %s after the provider was back", short(took))
	for _, replica := range replicas {
		c.send(t.ctx, replica.url, signedBy(old).wanting(string(receipt.InvalidToken)))
	}
	c.awaitFlow()
	c.audit(noFailure)
}

// newKey returns an issuer that only signs.
func (t *trial) newKey() *localidp.Issuer {
	issuer, err := localidp.Start()
	t.must(err)
	issuer.Close()
	return issuer
}

func (t *trial) keySet(issuers ...*localidp.Issuer) *jose.JSONWebKeySet {
	all := new(jose.JSONWebKeySet)
	for _, issuer := range issuers {
		var own jose.JSONWebKeySet
		t.must(json.Unmarshal(issuer.JWKS(), &own))
		all.Keys = append(all.Keys, own.Keys...)
	}
	return all
}
