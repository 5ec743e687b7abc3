//go:build linux

package controlplane_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"golang.org/x/sys/unix"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

const childDir = "WAYBILL_TEST_DATA_DIR"

// TestMain is a controller, until its input ends, when spawn runs it.
func TestMain(m *testing.M) {
	dir := os.Getenv(childDir)
	if dir == "" {
		os.Exit(m.Run())
	}
	url, _ := serve(context.Background(), controlplane.Config{DataDir: dir})
	fmt.Println(url)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// spawn runs the harness's controller as a process, which stop kills.
func (h *harness) spawn() *os.Process {
	child := exec.Command(must.Get(os.Executable()))
	child.Env = append(os.Environ(), childDir+"="+h.dir)
	output := must.Get(child.StdoutPipe())
	must.Get(child.StdinPipe())
	must.Do(child.Start())
	h.connect(strings.TrimSpace(must.Get(bufio.NewReader(output).ReadString('\n'))), func() error {
		err := child.Process.Kill()
		_ = child.Wait() // it only says that the process was killed
		return err
	})
	return child.Process
}

func TestAKillLosesNothingThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	h := &harness{TB: t, dir: t.TempDir()}
	var acknowledged []*waybillv1.Receipt
	var unsure []*waybillv1.Submission
	for range 4 {
		h.spawn()
		h.commit(unsure...)
		stop, stopped := h.stop, make(chan struct{})
		for n := 0; ; n++ {
			call := h.allow(1)
			call.Owns = owns("dana", call.GetId())
			acknowledged, unsure = append(acknowledged, call), []*waybillv1.Submission{submission(call), result(call, receipt.StatusOK)}
			if n == 20 {
				go func() { stop(); close(stopped) }()
			}
			if _, err := commitAs(t.Context(), h.replica, unsure...); err != nil {
				break
			}
		}
		<-stopped
	}
	h.open()
	h.commit(unsure...)
	for _, call := range acknowledged {
		found := h.list(&waybillv1.ReceiptFilter{Chain: call.GetChainId()})
		if len(found) != 1 || found[0].GetStatus() != receipt.StatusOK || h.holder(h.replica, "dana", call.GetId()) != own {
			t.Fatalf("receipt %s: %v", call.GetId(), found)
		}
	}
	if entries := len(h.read(nil, nil).GetEntries()); entries != 1+2*len(acknowledged) {
		t.Errorf("%d calls left %d entries", len(acknowledged), entries)
	}
}

func TestAFullDiskRefusesCallsAndChangesUntilThereIsSpace(t *testing.T) {
	t.Parallel()
	h := &harness{TB: t, dir: t.TempDir()}
	child := h.spawn()
	h.calls("before")
	var limit unix.Rlimit
	must.Do(unix.Prlimit(child.Pid, unix.RLIMIT_FSIZE, nil, &limit))
	// Every commit grows the write-ahead log, and this leaves room for part of one.
	room := uint64(must.Get(os.Stat(filepath.Join(h.dir, controlplane.DatabaseFile+"-wal"))).Size()) + 5000
	must.Do(unix.Prlimit(child.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: room, Max: limit.Max}, nil))

	call := h.allow(1)
	call.Resource, call.Owns = "during", owns("dana", "context-1")
	_, err := commitAs(t.Context(), h.replica, submission(call))
	h.wantCode(err, connect.CodeUnavailable, "cannot be written")
	_, err = h.tryApply(corp)
	h.wantCode(err, connect.CodeUnavailable, "cannot be written")
	if got := resourcesOf(h.list(nil)); got != "before" || h.version() != 1 || h.holder(h.replica, "dana", "context-1") != nobody {
		t.Errorf("while the disk is full: receipts %q at version %d", got, h.version())
	}

	must.Do(unix.Prlimit(child.Pid, unix.RLIMIT_FSIZE, &limit, nil))
	h.commit(submission(call))
	h.apply(corp)
	h.restart()
	must.Get(receipt.VerifyProof(must.Get(h.receipts.GetReceipt(t.Context(), &waybillv1.GetReceiptRequest{Id: call.GetId()})).GetProof(), h.logKey()))
	if got := resourcesOf(h.list(nil)); got != "duringbefore" || h.version() != 2 {
		t.Errorf("afterwards: receipts %q at version %d", got, h.version())
	}
}
