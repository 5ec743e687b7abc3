package a2a

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// An agent may list everyone's tasks together, and then its totals, its page
// tokens and even the number of its pages tell of other callers. So the gateway
// reads all of the agent's pages, each with a receipt, and makes pages of its own
// from the caller's tasks.

const (
	// A2A sets these two.
	defaultPageSize = 50
	maxPageSize     = 100
	// maxPages bounds the agent's pages that one call reads.
	maxPages = 100

	pageTokenPrefix = "skip:"
)

// A window is the part of the caller's tasks that a request asks for.
type window struct {
	skip, size int
	// agentToken names the agent's page that is being read.
	agentToken string
}

func (q *request) readList(params strictjson.Value) error {
	size, token := strings.Trim(string(params.Get("pageSize").Raw()), `"`), params.Get("pageToken").Text()
	if q.contextID = params.Get("contextId").Text(); q.binding == bindingREST {
		q.contextID, size, token = q.query.Get("contextId"), q.query.Get("pageSize"), q.query.Get("pageToken")
	}
	var err error
	if size != "" && size != "null" {
		if q.window.size, err = strconv.Atoi(size); err != nil || q.window.size < 0 || q.window.size > maxPageSize {
			return malformed(`"pageSize" must be from 1 to %d`, maxPageSize)
		}
	}
	if q.window.size = cmp.Or(q.window.size, defaultPageSize); token != "" {
		decoded, _ := base64.RawURLEncoding.DecodeString(token)
		if q.window.skip, err = strconv.Atoi(strings.TrimPrefix(string(decoded), pageTokenPrefix)); err != nil || q.window.skip < 0 || token != pageToken(q.window.skip) {
			return malformed(`"pageToken" is not one that this gateway gave out`)
		}
	}
	return nil
}

func pageToken(skip int) string {
	return base64.RawURLEncoding.EncodeToString([]byte(pageTokenPrefix + strconv.Itoa(skip)))
}

// settings and query ask the agent for its next page, in place of the caller's.
func (w window) settings() []setting {
	return []setting{{"pageSize", number(maxPageSize)}, {"pageToken", strictjson.Quote(w.agentToken)}}
}

func (w window) query(asked url.Values) url.Values {
	query := url.Values{}
	maps.Copy(query, asked)
	query.Set("pageSize", strconv.Itoa(maxPageSize))
	if query.Del("pageToken"); w.agentToken != "" {
		query.Set("pageToken", w.agentToken)
	}
	return query
}

func number(n int) []byte {
	return strconv.AppendInt(nil, int64(n), 10)
}

// A listing gathers a window's tasks, and counts all that are the caller's.
type listing struct {
	own map[string]bool
	// tasks are in JSON, or on gRPC each is a list of one.
	tasks [][]byte
	bytes int64
}

// list serves ListTasks. It returns an error only if nothing has been written.
func (c *call) list(ctx context.Context) error {
	found := &listing{own: map[string]bool{}}
	for page := 1; ; page++ {
		pass, err := c.admit(ctx, nil)
		if err != nil {
			if refusal := receipt.AsRefusal(err, receipt.InternalError); refusal.Reason == receipt.NotOwner {
				// Another's context, like one that does not exist, has no tasks.
				c.w.Header().Set(receipt.IDHeader, refusal.ReceiptID)
				return c.writeListing(&listing{})
			}
			return err
		}
		a, err := c.readPage(ctx, pass, found)
		switch {
		case err != nil:
		case a.outcome.Failed:
			if err = c.finish(pass, a); err == nil {
				return nil
			}
		case c.window.agentToken != "" && page == maxPages:
			err = receipt.Refuse(receipt.UpstreamInvalid, "the agent's list has over %d pages; narrow it by contextId, status or statusTimestampAfter", maxPages)
		default:
			err = pass.Finish(gate.Outcome{})
		}
		if err != nil {
			return pass.Fail(err)
		}
		if c.window.agentToken == "" {
			c.copyHeaders(pass, a.response)
			return c.writeListing(found)
		}
	}
}

func (c *call) readPage(ctx context.Context, pass *gate.Pass, found *listing) (*answer, error) {
	response, err := pass.Send(ctx)
	if err != nil {
		return nil, err
	}
	a, err := c.readAnswer(pass, response)
	if err != nil {
		return nil, err
	}
	if a.outcome.Failed {
		if a.reply != nil && a.reply.result.Get("tasks").Exists() {
			return nil, receipt.Refuse(receipt.UpstreamInvalid, "the agent answered with both tasks and an error")
		}
		return a, nil
	}

	var handles []gate.Handle
	var tasks [][]byte
	for task := range a.reply.result.Get("tasks").Elements() {
		if id := task.Get("id").Text(); id != "" {
			handles, tasks = append(handles, gate.Task(id)), append(tasks, task.Raw())
		}
	}
	c.window.agentToken = a.reply.result.Get("nextPageToken").Text()
	if err := a.reply.doc.Err(); err != nil {
		return nil, within("the agent's reply", err)
	}
	owned, err := pass.Owns(handles)
	for i := 0; i < len(owned) && err == nil; i++ {
		if owned[i] && found.count(handles[i].ID, c.window) {
			err = c.keepTask(found, tasks[i], a.reply.aside)
		}
	}
	return a, err
}

// count counts a task once, though an update may move it to another of the agent's
// pages, and reports whether it is to be kept for the window.
func (l *listing) count(id string, w window) bool {
	counted := l.own[id]
	l.own[id] = true
	return !counted && len(l.own) > w.skip && len(l.tasks) < w.size
}

// keepTask adds the caller's copy of a task, which holds on to nothing else of the agent's page.
func (c *call) keepTask(found *listing, task []byte, aside contents) error {
	doc, err := strictjson.Parse(bytes.Clone(task), receipt.UpstreamInvalid)
	if err != nil {
		return err
	}
	new(reply).task(doc.Root())
	if task, err = doc.Bytes(); err == nil && c.binding == bindingGRPC {
		task, err = jsonToProto(object(setting{"tasks", array([][]byte{task})}), c.op.grpcMethod().Output(), aside, receipt.UpstreamInvalid)
	}
	if err != nil {
		return within("the agent's reply", err)
	}
	if found.bytes += int64(len(task)); found.bytes > c.Gate.MaxBodyBytes() {
		return receipt.Refuse(receipt.UpstreamInvalid, "the page is over the limit of %d bytes; lower pageSize or historyLength", c.Gate.MaxBodyBytes())
	}
	found.tasks = append(found.tasks, task)
	return nil
}

func (c *call) writeListing(found *listing) error {
	next := ""
	if shown := c.window.skip + len(found.tasks); shown < len(found.own) {
		next = pageToken(shown)
	}
	paging := []setting{{"nextPageToken", strictjson.Quote(next)}, {"pageSize", number(c.window.size)}, {"totalSize", number(len(found.own))}}
	if c.binding == bindingGRPC {
		// One encoded message after another reads as the two merged.
		last, err := jsonToProto(object(paging...), c.op.grpcMethod().Output(), nil, receipt.InternalError)
		if err == nil {
			c.write(http.StatusOK, bytes.Join(append(found.tasks, last), nil), grpcStatus{})
		}
		return err
	}
	body := object(append([]setting{{"tasks", array(found.tasks)}}, paging...)...)
	if c.binding == bindingJSONRPC {
		body = object(setting{"jsonrpc", []byte(`"2.0"`)}, setting{"id", c.rpcID}, setting{"result", body})
	}
	c.write(http.StatusOK, body, grpcStatus{})
	return nil
}
