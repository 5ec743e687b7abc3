package approvals

import (
	"sync"
	"testing"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestAGrantLetsThroughOnlyTheRetryThatTheServerAskedFor(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "")
	for arguments, retry := range map[string]string{`{"id":1,"confirm":true}`: `"requestState":"s"`, `{"id":2,"stateless":true}`: `"inputResponses":{}`} {
		id := w.approve(w.held(w.call(w.dana, arguments)))
		unfinished := w.expect(receipt.Allowed, w.call(w.dana, arguments))
		w.want("awaiting", w.Decision(unfinished.GetId()).GetResult().GetRetryGrants(), []string{id})

		w.held(w.call(w.dana, arguments))
		w.held(w.call(w.dana, arguments, `"requestState":"other"`, `"inputResponses":{}`))
		w.held(w.call(w.dana, arguments, retry, `"request_state":"other"`))
		w.held(w.call(w.dana, first, retry))
		w.held(w.call(w.PersonToken("eli"), arguments, retry))

		before := w.ran.Load()
		var racing sync.WaitGroup
		for range 8 {
			racing.Go(func() { w.call(w.dana, arguments, retry) })
		}
		racing.Wait()
		w.want("retries that ran", w.ran.Load()-before, 1)
	}
}

func TestAServerThatAlwaysWantsMoreInputCannotKeepAGrantAlive(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "")
	const arguments = `{"id":1,"forever":true}`
	w.approve(w.held(w.call(w.dana, arguments)))
	for range 1 + approval.MaxRetries {
		w.expect(receipt.Allowed, w.call(w.dana, arguments, `"requestState":"s"`))
	}
	w.held(w.call(w.dana, arguments, `"requestState":"s"`))
}
