package controlplane_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

// read returns every response of ReadLog, merged.
func (h *harness) read(since, until *timestamppb.Timestamp) *waybillv1.ReadLogResponse {
	whole := new(waybillv1.ReadLogResponse)
	for part, err := range apiclient.Messages(h.log.ReadLog(h.Context(), &waybillv1.ReadLogRequest{Since: since, Until: until})) {
		proto.Merge(whole, must.Get(part, err))
	}
	return whole
}

func split(joined []byte) (hashes []tlog.Hash) {
	for hash := range slices.Chunk(joined, tlog.HashSize) {
		hashes = append(hashes, tlog.Hash(hash))
	}
	return hashes
}

// rootOf returns the root of a run that has been read, from its edge and its leaves.
func rootOf(run *waybillv1.ReadLogResponse) tlog.Hash {
	stack := split(run.GetHeader().GetEdge())
	merge := func() { stack = append(stack[:len(stack)-2], tlog.NodeHash(stack[len(stack)-2], stack[len(stack)-1])) }
	for _, entry := range run.GetEntries() {
		stack = append(stack, tlog.Hash(entry.GetLeafHash()))
		for n := entry.GetIndex(); n&1 == 1; n >>= 1 {
			merge()
		}
	}
	for len(stack) > 1 {
		merge()
	}
	return stack[0]
}

func TestARunComesWithAllThatVerifyingItTakes(t *testing.T) {
	t.Parallel()
	h := start(t)
	tick := func() *timestamppb.Timestamp {
		h.ahead.Add(int64(time.Hour))
		return timestamppb.New(h.now())
	}
	h.apply(corp, tickets, reading)
	h.calls("a", "b", "c")
	pruneBefore := tick()
	h.apply(with(reading, "get_*", "list_*"))
	h.calls("d")
	since := tick()
	h.calls(slices.Repeat([]string{"e"}, 5000)...)
	h.apply(ops)
	h.calls("f")
	until := tick()
	h.apply(with(reading, "get_*", "too_late"))
	must.Get(h.log.PruneLog(t.Context(), &waybillv1.PruneLogRequest{Before: pruneBefore, Confirm: true}))

	key := h.logKey()
	for _, test := range []struct {
		run  *waybillv1.ReadLogResponse
		want string
	}{
		{h.read(nil, nil), "0..5011: 0 earlier, 7 resources, 10 checkpoints, 3 pruned"},
		{h.read(since, until), "7..5009: 3 earlier, 5 resources, 3 checkpoints, 0 pruned"},
		{h.read(until, since), "7..7: 3 earlier, 4 resources, 0 checkpoints, 0 pruned"},
	} {
		run, header, pruned, digests := test.run, test.run.GetHeader(), 0, map[string]bool{}
		note := func(entry *waybillv1.Entry) {
			for _, changed := range entry.GetChange().GetResources() {
				digests[changed.GetDigest()] = true
			}
		}
		for _, proof := range append(run.GetEarlierChanges(), header.GetPruning()) {
			proof.Checkpoint = header.GetCheckpoint()
			note(must.Get(receipt.VerifyProof(proof, key)))
		}
		for i, stored := range run.GetEntries() {
			entry, hash := new(waybillv1.Entry), tlog.RecordHash(stored.GetEntry())
			must.Do(proto.Unmarshal(stored.GetEntry(), entry))
			if note(entry); len(stored.GetEntry()) == 0 {
				pruned++
			} else if entry.GetIndex() != header.GetStart()+int64(i) || !bytes.Equal(hash[:], stored.GetLeafHash()) || stored.GetAltered() {
				t.Fatalf("entry %d: %v", i, stored)
			}
		}
		for _, body := range run.GetResources() {
			if !digests[receipt.Digest(body)] {
				t.Errorf("no change names the resource %q", body)
			}
		}
		head := must.Get(receipt.OpenCheckpoint(header.GetCheckpoint(), key))
		asked := must.Get(h.log.ProveConsistency(t.Context(), &waybillv1.ProveConsistencyRequest{OldSize: header.GetStop(), NewSize: head.N}))
		for _, proof := range [][]byte{header.GetConsistency(), asked.GetProof()} {
			must.Do(tlog.CheckTree(split(proof), head.N, head.Hash, header.GetStop(), rootOf(run)))
		}
		got := fmt.Sprintf("%d..%d: %d earlier, %d resources, %d checkpoints, %d pruned",
			header.GetStart(), header.GetStop(), len(run.GetEarlierChanges()), len(run.GetResources()), len(run.GetCheckpoints()), pruned)
		if got != test.want {
			t.Errorf("got %s\nwant %s", got, test.want)
		}
	}
	_, err := h.log.ProveConsistency(t.Context(), &waybillv1.ProveConsistencyRequest{OldSize: 1, NewSize: 9999})
	h.wantCode(err, connect.CodeOutOfRange, "5011 entries")
}

func TestADamagedLogIsShownAsItIsAndNeverSignedAnew(t *testing.T) {
	t.Parallel()
	for damage, want := range map[string]string{
		`UPDATE entries SET entry = (SELECT entry FROM entries WHERE position = 1) WHERE position = 2`:                         "altered 2",
		`DELETE FROM entries WHERE position = 2`:                                                                               "missing 2",
		`INSERT INTO entries SELECT 5, entry, NULL, tag FROM entries LIMIT 1`:                                                  "stray 5, refusing",
		`UPDATE commits SET hashes = substr((SELECT entry FROM entries WHERE position = 1), 1, length(hashes)) WHERE size = 4`: "refusing",
		`DELETE FROM commits WHERE size = 4`:                                                                                   "no hash 1, no hash 2, no hash 3, refusing",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			h := start(t)
			h.calls("one", "two", "three")
			h.calls("four")
			h.stop()
			unguard := `DROP TRIGGER entries_no_update; DROP TRIGGER entries_no_delete; DROP TRIGGER commits_no_update; DROP TRIGGER commits_no_delete;
				DROP TRIGGER entries_no_replace; DROP TRIGGER commits_no_replace;`
			if h.database != "" {
				unguard = `ALTER TABLE entries DISABLE TRIGGER USER; ALTER TABLE commits DISABLE TRIGGER USER;`
			}
			must.Do(h.sql(unguard + damage))
			h.open()

			var got []byte
			run := h.read(nil, nil)
			for _, entry := range run.GetEntries() {
				for fault, found := range map[string]bool{"altered": entry.GetAltered(), "missing": entry.Entry == nil, "no hash": entry.LeafHash == nil} {
					if found {
						got = fmt.Appendf(got, ", %s %d", fault, entry.GetIndex())
					}
				}
			}
			if stray := run.GetHeader().StrayIndex; stray != nil {
				got = fmt.Appendf(got, ", stray %d", *stray)
			}
			if _, err := commitAs(t.Context(), h.replica, submission(h.allow(1))); connect.CodeOf(err) == connect.CodeDataLoss {
				got = append(got, ", refusing"...)
			}
			if string(got) != ", "+want {
				t.Errorf("found%s", got)
			}
		})
	}
}
