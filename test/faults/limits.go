package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/process"
)

const (
	refuseWithin = 100 * time.Millisecond
	tries        = 11
)

// limits goes just past each size in docs/limits.md, and then fills each pool and setting.
func limits(t *trial) {
	c := t.newCluster(layout{controllers: 1, replicas: 1, capped: true})
	c.pastSizes()
	seen := len(c.upstream.seenSoFar())
	t.claim(seen == 2, "the upstream saw %d calls, and only the two with large replies should reach it", seen)

	replica := c.replicas[0]
	held := func() *call { return c.tool("do_hold", 0, "0") }
	alone := func() *call { return held().as(c.tokens[0]) }
	c.pastCrowd("One caller's calls", receipt.RateLimited, alone)
	c.pastCrowd("One upstream's calls", receipt.Overloaded, held)
	c.pastCrowd("One caller's streams", receipt.RateLimited, func() *call { return c.message("SendStreamingMessage", "hold", "").as(c.tokens[0]) })
	t.note("Peak memory: replica %d MiB, controller %d MiB", replica.checkPeak(), c.controllers[0].checkPeak())

	replica.kill()
	replica.start("--caller-rate", "0.01", "--caller-burst", "10")
	c.pastCrowd("`--caller-rate`", receipt.RateLimited, alone)
	replica.kill()
	replica.start("--max-connections", "100")
	c.pastCrowd("`--max-connections`", "", held)
	c.verify()
}

func (c *cluster) pastSizes() {
	replica := c.replicas[0]
	text := func(size int) string { return filler()[:size] }
	past := func(input string, want receipt.Reason, k *call, edits ...func(*http.Request)) {
		c.timeRefusal(input, replica, k.wanting(string(want)), edits...)
	}
	largest := c.tool("do_echo", 0, `"`+text(maxBody)+`"`)
	past("A body over 16 MiB", receipt.TooLarge, largest)
	past("A body over 16 MiB, chunked", receipt.TooLarge, largest, func(r *http.Request) { r.ContentLength = -1 })
	past("A reply over 16 MiB", receipt.UpstreamInvalid, c.tool("do_too_large", 0, "0"))
	past("An event over 16 MiB", receipt.UpstreamInvalid, c.tool("do_too_large_event", 0, "0"))
	past("Headers over 64 KiB", "", c.tool("do_echo", 0, "0"), func(r *http.Request) { r.Header.Set("Padding", text(64<<10)) })
	past("JSON nested 129 deep", "128", c.tool("do_echo", 0, strings.Repeat("[", 126)+strings.Repeat("]", 126)))
	past("An object of 131,073 members", "members", c.tool("do_echo", 0, "{"+series(`"%d":0`, 131_073)+"}"))
	past("A token over 16 KiB", receipt.InvalidToken, c.tool("do_echo", 0, "0").as(text(16<<10+1)))
	past("A JWT over 16 KiB", receipt.InvalidToken, exchange(text(16<<10+1)))
	past("A name of 257 bytes", "256", c.tool("do_"+text(254), 0, "0"))
	past("An id of 257 bytes", "256", c.message("SendMessage", text(257), ""))
	past("101 tasks referred to", "100 tasks", c.message("SendMessage", "m", `,"referenceTaskIds":[`+series(`"task-%d"`, 101)+"]"))
	past("65 extensions", "64 extensions", c.message("SendMessage", "m", ""), func(r *http.Request) { r.Header.Set("A2a-Extensions", series("urn:%d", 65)) })
	read := func(size int) *call {
		return c.rpc("/mcp/tools", "resources/read", `{"uri":"file:///`+text(size-8)+`"}`)
	}
	past("A resource of 1,025 bytes", "1024", read(1025))

	token, err := os.ReadFile(filepath.Join(c.dataDir, controlplane.AdminTokenFile))
	c.must(err)
	c.timeRefusal("A message to the controller over 32 MiB", c.controllers[0], &call{
		path: waybillv1connect.ResourceServiceApplyResourcesProcedure, token: strings.TrimSpace(string(token)), body: text(32<<20 + 1), want: "resource_exhausted",
	})
}

// series joins a format's text for each number below count.
func series(format string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

// pastCrowd adds calls that the upstream holds until one is refused, and then times some more.
func (c *cluster) pastCrowd(input string, want receipt.Reason, held func() *call) {
	const wave, most = 50, 8000
	ctx, release := context.WithCancel(c.ctx)
	defer release()
	var sent int64
	var refused atomic.Int64
	for refused.Load() == 0 && sent < most {
		for range wave {
			go func() {
				c.send(ctx, c.entrances[0], held())
				refused.Add(1)
			}()
		}
		sent += wave
		c.await("calls to be held or refused", func() bool { return c.upstream.holding.Load()+refused.Load() >= sent })
	}
	c.timeRefusal(fmt.Sprintf("%s, past %d", input, c.upstream.holding.Load()), c.replicas[0], held().wanting(string(want)))
	release()
	c.await("the replica to drop the calls of callers that left", func() bool { return c.upstream.holding.Load() == 0 })
}

// timeRefusal sends a call several times, each on a new connection, and times it from
// before it connects to the end of the answer. It reads while it writes, as an answer may come early.
func (c *cluster) timeRefusal(input string, to *server, k *call, edits ...func(*http.Request)) {
	var times []time.Duration
	for range tries {
		request := k.request(c.ctx, to.url)
		for _, edit := range edits {
			edit(request)
		}
		began := time.Now()
		conn, err := net.Dial("tcp", to.address)
		c.must(err)
		_ = conn.SetDeadline(began.Add(process.Patience))
		go func() { _ = request.Write(conn) }()
		k.status = 0
		k.read(http.ReadResponse(bufio.NewReader(conn), request))
		k.took, _ = time.Since(began), conn.Close()
		if times = append(times, k.took); k.status == 0 || !k.asExpected() || strings.Contains(k.answer, finished) {
			c.claim(false, "%s was not refused with %q: %s", input, k.want, k)
			return
		}
	}
	slices.Sort(times)
	c.claim(times[tries/2] <= refuseWithin, "%s took %s to refuse", input, short(times[tries/2]))
	c.report.add(limitsTable, input, c.store, k.status, times[tries/2], times[tries-1])
}

// largestBodies has many callers at once send or fetch the largest body, in each of its costly forms.
func largestBodies(t *trial) {
	c := t.newCluster(layout{controllers: 1, replicas: 1, capped: true})
	const size, rounds = maxBody - 1024, 2
	text, dense := `"`+filler()[:size]+`"`, "["+strings.Repeat("{},", size/3)+"0]"
	kinds := []func() *call{
		func() *call { return c.tool("do_echo", 0, text) },
		func() *call { return c.tool("do_echo", 0, dense) },
		func() *call { return c.message("SendMessage", "m", `,"metadata":{"value":`+dense+"}") },
		func() *call { return c.tool("do_largest", 0, "0") },
		func() *call { return c.tool("do_largest_event", 0, "0") },
	}
	for _, kind := range kinds {
		k := c.send(t.ctx, c.entrances[0], kind())
		t.claim(k.asExpected(), "on an idle replica, %s", k)
	}
	for range rounds {
		var calls sync.WaitGroup
		for i := range t.bodies {
			k := kinds[i%len(kinds)]()
			calls.Go(func() { c.send(t.ctx, c.entrances[0], k) })
		}
		calls.Wait()
	}
	t.note("Peak memory with %d at once: replica %d MiB", t.bodies, c.replicas[0].checkPeak())
	// A caller that is refused while it still writes may see only a reset.
	c.audit(func(k *call) bool {
		return only503(k) || k.status == http.StatusTooManyRequests || k.status == 0 && c.upstream.seenSoFar()[k.id] == nil
	})
}
