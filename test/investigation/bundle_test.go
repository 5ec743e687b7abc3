package investigation_test

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/evidence"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

// repack unpacks a bundle, changes the lines of its entries, and packs it again.
func repack(bundle string, change func(lines []string) []string) string {
	var packed strings.Builder
	in, out := tar.NewReader(strings.NewReader(bundle)), tar.NewWriter(&packed)
	for file, err := in.Next(); err == nil; file, err = in.Next() {
		text := string(must.Get(io.ReadAll(in)))
		if strings.HasSuffix(file.Name, "-entries.jsonl") {
			text = strings.Join(change(slices.Collect(strings.Lines(text))), "")
		}
		must.Do(out.WriteHeader(&tar.Header{Name: file.Name, Size: int64(len(text)), Mode: 0o644}))
		must.Get(io.WriteString(out, text))
	}
	must.Do(out.Close())
	return packed.String()
}

// forge changes a line's text, its leaf and its hash alike.
func forge(line, from, to string) string {
	var stored struct{ Leaf, LeafHash []byte }
	must.Do(json.Unmarshal([]byte(line), &stored))
	leaf, encode := bytes.ReplaceAll(stored.Leaf, []byte(from), []byte(to)), base64.StdEncoding.EncodeToString
	hash := tlog.RecordHash(leaf)
	return strings.NewReplacer(encode(stored.Leaf), encode(leaf), encode(stored.LeafHash), encode(hash[:]), from, to).Replace(line)
}

func TestVerifyNamesTheFirstBadEntryInABundle(t *testing.T) {
	w := newWorld(t)
	w.closeIncidents(20)
	i := int(w.Decision(w.tool(w.dana, "close_incident", 4711)).GetIndex())
	w.closeIncidents(2)
	w.write("log.key", w.expect(0, "receipts key"))
	w.expect(0, "receipts export --out log.tar")
	w.expect(1, "receipts export --out log.tar", "exists")
	w.expect(1, "receipts verify --bundle log.tar", "give --key")
	w.StopController()
	w.expect(0, "receipts verify --bundle log.tar --key log.key", "decided 23 again with the same answer")

	bundle, named := w.read("log.tar"), fmt.Sprintf("entry %d is the first bad entry", i)
	cut, _, _ := strings.Cut(bundle, fmt.Sprintf(`{"index":"%d"`, i))
	for name, c := range map[string]struct{ bundle, want string }{
		"edit in place":      {strings.Replace(bundle, "incident/4711", "incident/4712", 1), named},
		"longer edit":        {strings.Replace(bundle, "incident/4711", "incident/47110", 1), named},
		"cut file":           {cut, named},
		"deletion":           {repack(bundle, func(l []string) []string { return slices.Delete(l, i, i+1) }), named},
		"insertion":          {repack(bundle, func(l []string) []string { return slices.Insert(l, i, l[i-2]) }), named},
		"swap":               {repack(bundle, func(l []string) []string { l[i], l[i+2] = l[i+2], l[i]; return l }), named},
		"cut tail":           {repack(bundle, func(l []string) []string { return l[:i] }), named},
		"recomputed hash":    {repack(bundle, func(l []string) []string { l[i] = forge(l[i], "/4711", "/4712"); return l }), "the first bad entry is one of 3"},
		"edited policy":      {strings.Replace(bundle, `["responders"]`, `["bystanders"]`, 1), "resources.jsonl\" has been altered"},
		"only packed again":  {repack(bundle, func(l []string) []string { return l }), "not as it was exported"},
		"text after the end": {bundle + `"resource":"incident/1"`, "not as it was exported"},
		"no tar":             {"hello", "is no tar"},
	} {
		t.Log(name)
		w.write("bad.tar", c.bundle)
		w.expect(1, "receipts verify --bundle bad.tar --key log.key", c.want)
	}
}

func TestARangeStandsAloneAndEveryByteOfItIsCovered(t *testing.T) {
	w := newWorld(t)
	w.closeIncidents(1)
	w.write("early", w.expect(0, "receipts checkpoint"))
	w.Delete("Policy", "agents")
	w.expect(0, "receipts prune --confirm --older-than 0s")
	since := time.Now().UTC().Format(time.RFC3339Nano)
	w.tool(w.dana, "close_incident", 4711)
	until := time.Now().UTC().Format(time.RFC3339Nano)
	w.closeIncidents(1)
	key := w.expect(0, "receipts key")
	w.write("log.key", key)

	export := "receipts export --since " + since + " --until " + until
	w.expect(0, export+" --out unlinked.tar", "exported 2 entries")
	w.expect(1, "receipts verify --bundle unlinked.tar --key log.key --checkpoint early", "export it with that checkpoint")
	w.expect(0, export+" --out linked.tar --checkpoint early")
	w.expect(0, "receipts verify --bundle linked.tar --key log.key --checkpoint early", "decided 1 again")
	w.expect(1, "receipts export --until 2001-01-01 --out empty.tar", "no entries")

	// No hash, key or signature is short enough to fall between the flips.
	bundle := []byte(w.read("linked.tar"))
	for i := 0; i < len(bundle); i += 13 {
		bundle[i] ^= 1
		if _, err := evidence.VerifyBundle(t.Context(), bytes.NewReader(bundle), evidence.Options{Key: strings.TrimSpace(key)}); err == nil {
			t.Errorf("byte %d is not covered: %q", i, bundle[max(i-40, 0):i+1])
		}
		bundle[i] ^= 1
	}
}

// A withholdingLog sends only a part of the log, whatever it is asked for.
type withholdingLog struct {
	waybillv1connect.LogServiceClient
	part *waybillv1.ReadLogRequest
}

func (l withholdingLog) ReadLog(ctx context.Context, _ *waybillv1.ReadLogRequest) (waybillv1connect.LogServiceReadLogClientStream, error) {
	return l.LogServiceClient.ReadLog(ctx, l.part)
}

func TestAPartOfTheLiveLogDoesNotPassForTheWhole(t *testing.T) {
	w := newWorld(t)
	middle := timestamppb.Now()
	w.closeIncidents(1)
	client := must.Get(apiclient.New(w.DataDir+"/admin.token", ""))
	defer client.CloseIdleConnections()
	for _, part := range []*waybillv1.ReadLogRequest{{Since: middle}, {Until: middle}} {
		_, err := evidence.VerifyLog(t.Context(), withholdingLog{waybillv1connect.NewLogServiceClient(apiclient.At(client, w.ControllerURL)), part}, evidence.Options{})
		if err == nil || !strings.Contains(err.Error(), "sent only entries") {
			t.Errorf("%v: got %v", part, err)
		}
	}
}

func TestABundlesLinesAreTheEntriesInJSON(t *testing.T) {
	w := newWorld(t)
	w.tool(w.through(w.dana, "triage", "incident"), "close_incident", "\"\\é\u202e")
	w.tool(w.dana, "refund", 5)
	w.tool(w.dana, "refund", 500)
	w.tool(w.PersonToken("eve"), "close_incident", 1)
	w.post(w.dana, "/mcp/tickets", "resources/read", map[string]any{"uri": "https://wiki.example.com/page?secret=1"})
	w.write("log.key", w.expect(0, "receipts key"))
	w.expect(0, "receipts export --out log.tar")
	w.expect(0, "receipts verify --bundle log.tar --key log.key", "decided 7 again with the same answer; 2 need arguments that are not kept; 2 asked no policy")

	repack(w.read("log.tar"), func(lines []string) []string {
		for _, line := range lines {
			var stored struct{ Leaf []byte }
			shown, logged := new(waybillv1.Entry), new(waybillv1.Entry)
			must.Do(errors.Join(json.Unmarshal([]byte(line), &stored), protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal([]byte(line), shown)))
			if must.Do(proto.Unmarshal(stored.Leaf, logged)); !proto.Equal(shown, logged) || strings.Contains(line, "\u202e") {
				t.Errorf("the line %s is not %v", line, logged)
			}
		}
		return lines
	})
}

func TestABundleShowsAReplicaThatIgnoredThePolicies(t *testing.T) {
	w := newWorld(t)
	denied := must.Get(w.Log.GetReceipt(t.Context(), &waybillv1.GetReceiptRequest{Id: w.tool(w.PersonToken("eve"), "close_incident", 1)}))
	r, attributes := denied.GetDecision().GetReceipt(), must.Get(proto.Marshal(denied.GetAttributes()))
	r.Id, r.Outcome, r.Reason, r.AttributesHash = receipt.NewID(), receipt.Allow, string(receipt.Allowed), receipt.Hash(string(attributes))

	client := must.Get(apiclient.New(w.DataDir+"/replica.token", ""))
	defer client.CloseIdleConnections()
	stream := must.Get(waybillv1connect.NewReplicaServiceClient(apiclient.At(client, w.ControllerURL)).Commit(t.Context()))
	must.Do(stream.Send(&waybillv1.CommitRequest{Submissions: []*waybillv1.Submission{
		{Record: &waybillv1.Submission_Receipt{Receipt: must.Get(proto.Marshal(r))}, Attributes: attributes},
	}}))
	must.Get(stream.Receive())
	must.Do(stream.Close())

	w.write("log.key", w.expect(0, "receipts key"))
	w.expect(0, "receipts export --out log.tar")
	w.expect(1, "receipts verify --bundle log.tar --key log.key", "receipt "+r.GetId()+" says allow (allowed), but policy version 3 gives no_matching_policy")
	w.expect(0, "receipts explain "+r.GetId(), "do not give the decision that was recorded")
}
