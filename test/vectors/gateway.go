package main

import (
	"crypto/rand"
	"log"
	"net/http"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/tokenkey"
	"github.com/waybill-gateway/waybill/test/must"
)

const (
	logName = "gateway.example.com/log"
	message = `{"message":{"messageId":"m1","role":"ROLE_USER","parts":[{"text":"Read incident 4711 – café"}]}}`
)

var (
	dana   = chain.Identity{Issuer: "https://login.example.com", Subject: "dana"}
	erik   = chain.Identity{Issuer: "https://login.example.com", Subject: "erik"}
	triage = chain.Identity{Issuer: "https://oidc.cluster.example.com", Subject: "system:serviceaccount:agents:triage"}
)

// A gateway holds the keys that a real one and its controller would.
type gateway struct {
	keyring *waybillv1.Keyring
	tokens  *token.Issuer
	log     note.Signer
	logKey  string
}

func newGateway() *gateway {
	g := &gateway{keyring: &waybillv1.Keyring{TokenKeys: []*waybillv1.TokenKey{must.Get(tokenkey.New())}, MacKey: []byte(rand.Text()), SecretKey: []byte(rand.Text())}}
	g.tokens = must.Get(token.NewIssuer(gatewayURL, g.keyring))
	// A key with a plus in its base64 catches a reader that splits at every one.
	for strings.Count(g.logKey, "+") < 3 {
		private, public, err := note.GenerateKey(rand.Reader, logName)
		if err != nil {
			log.Fatal(err)
		}
		g.log, g.logKey = must.Get(note.NewSigner(private)), public
	}
	return g
}

// chainOf returns subject's chain through the triage agent.
func chainOf(subject chain.Identity) chain.Chain {
	return chain.Begin(receipt.NewID(), chain.Principal{Identity: subject}, now.Add(-time.Hour), 12*time.Hour).Extend(chain.Principal{Identity: triage})
}

func (g *gateway) session(subject chain.Identity, audience string, issued time.Time) string {
	return must.Get(g.tokens.SignSession(chainOf(subject), audience, issued)).Token
}

// A hop is a call that the gateway is about to record and forward.
type hop struct {
	token, audience                       string
	method, path, query, mcpSession, body string
	decided                               time.Time
	index, size                           int64
	signer                                note.Signer
	// These change the receipt before it is logged, and the proof after.
	editReceipt func(*waybillv1.Receipt)
	editProof   func(*waybillv1.Proof)
	record      receipt.Record
}

// forward returns the request that an agent receives for Dana's message, as changed.
func (g *gateway) forward(changes ...func(*hop)) request {
	h := &hop{
		token: g.session(dana, audience, now), audience: audience,
		method: http.MethodPost, path: "/incident/message:send", body: message,
		decided: now.Add(-time.Second), index: 5, size: 11, signer: g.log, record: receipt.ReceiptRecord,
		editReceipt: func(*waybillv1.Receipt) {}, editProof: func(*waybillv1.Proof) {},
	}
	for _, change := range changes {
		change(h)
	}
	r := h.receipt()
	h.editReceipt(r)
	var record proto.Message = r
	if h.record == receipt.ResultRecord {
		record = &waybillv1.Result{Id: receipt.NewID(), ReceiptId: r.GetId(), Status: receipt.StatusOK}
	}
	proof := h.prove(receipt.AppendEntry(nil, h.index, h.decided, h.record, must.Get(proto.Marshal(record))))
	h.editProof(proof)

	sent := request{
		Method: h.method, Target: strings.TrimSuffix(h.path+"?"+h.query, "?"), Body: h.body,
		Headers: map[string]string{
			"Authorization": "Bearer " + h.token, "Content-Type": "application/json",
			receipt.ProofHeader: must.Get(receipt.EncodeProof(proof)), receipt.IDHeader: r.GetId(),
		},
		Code: "ok", Status: http.StatusOK,
		Verified: &verified{ReceiptID: r.GetId(), Subject: dana, Actor: triage, Chain: []chain.Identity{dana, triage}},
	}
	if h.mcpSession != "" {
		sent.Headers["Mcp-Session-Id"] = h.mcpSession
	}
	return sent
}

func (h *hop) receipt() *waybillv1.Receipt {
	subject := &waybillv1.Principal{Issuer: dana.Issuer, Subject: dana.Subject, Display: "dana@example.com"}
	actor := &waybillv1.Principal{Issuer: triage.Issuer, Subject: triage.Subject}
	digest := receipt.Digest([]byte(h.body))
	return &waybillv1.Receipt{
		Id: receipt.NewID(), ChainId: receipt.NewID(), Gateway: "default", Replica: "replica-1", PolicyVersion: 7,
		Time: timestamppb.New(h.decided), ExpireTime: timestamppb.New(h.decided.Add(receipt.Lifetime)), ChainEndTime: timestamppb.New(now.Add(time.Hour)),
		Subject: subject, Actor: actor, Chain: []*waybillv1.Principal{subject, actor},
		Target: &waybillv1.Target{AccessType: "agent", Bridge: "ops", Name: "incident"}, Operation: "SendMessage",
		Skill: "read-incident", Action: "read", Resource: "incident/4711", Basis: receipt.BasisFull, FactsSource: receipt.FromFacts,
		Outcome: receipt.Allow, Reason: string(receipt.Allowed), Policies: []*waybillv1.PolicyVerdict{{Name: "people-read", Verdict: receipt.Allow}},
		RequestDigest: digest, DispatchDigest: digest,
		Dispatch: &waybillv1.Dispatch{
			Audience: h.audience, Method: h.method, Path: h.path,
			QueryHash: receipt.Hash(h.query), McpSessionHash: receipt.Hash(h.mcpSession), SessionTokenHash: receipt.Hash(h.token),
		},
	}
}

// prove puts entry in a log of its own, among other leaves.
func (h *hop) prove(entry []byte) *waybillv1.Proof {
	var stored []tlog.Hash
	hashes := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, i := range indexes {
			found = append(found, stored[i])
		}
		return found, nil
	})
	for i := range h.size {
		leaf := []byte(rand.Text())
		if i == h.index {
			leaf = entry
		}
		stored = append(stored, must.Get(tlog.StoredHashes(i, leaf, hashes))...)
	}
	tree := tlog.Tree{N: h.size, Hash: must.Get(tlog.TreeHash(h.size, hashes))}
	proof := &waybillv1.Proof{Entry: entry, Checkpoint: must.Get(receipt.SignCheckpoint(tree, h.signer))}
	for _, hash := range must.Get(tlog.ProveRecord(h.size, h.index, hashes)) {
		proof.Path = append(proof.Path, hash[:]...)
	}
	return proof
}
