package a2a

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	legacyPrefix     = "/v1"
	versionParameter = "A2A-Version"
)

// readREST reads an HTTP+JSON request. route is its path below the agent's, still escaped.
func (q *request) readREST(r *http.Request, route string, limit int64) error {
	q.method = r.Method
	routeErr := q.findRoute(route)
	if err := q.readBody(r, limit); err != nil {
		return err
	}
	if routeErr != nil {
		q.malformed = invalidParams
		return routeErr
	}
	if len(q.body) > 0 {
		if q.method != http.MethodPost {
			return malformed("a %s request takes no body", q.method)
		}
		doc, err := strictjson.Parse(q.body, receipt.MalformedRequest)
		if err != nil {
			return err
		}
		q.doc, q.params = doc, doc.Root()
	}
	q.malformed = invalidRequest
	query, err := readQuery(r.URL.RawQuery, q.op.query)
	if err != nil {
		return err
	}
	version := query.Get(versionParameter)
	query.Del(versionParameter)
	q.query = query
	return q.readCall(r.Header, version)
}

// versionOfRoute tells the versions apart by the prefix that only 0.3 has.
func versionOfRoute(route string) string {
	if strings.HasPrefix(route, legacyPrefix+"/") {
		return version03
	}
	return version1
}

// findRoute matches the escaped path exactly, so no other case, encoding or
// trailing slash names an operation. In 1.0 a tenant may come first; it is not used.
func (q *request) findRoute(route string) (err error) {
	_, belowFirst, _ := strings.Cut(route[1:], "/")
	candidates := []string{route, "/" + belowFirst}
	if q.version == version03 {
		candidates = candidates[1:]
	}
	for _, path := range candidates {
		for _, op := range operations {
			if task, config, ok := matchRoute(op.routeIn(q.version), path); ok && slices.Contains(op.methods, q.method) {
				q.op = op
				if q.taskID, err = pathID(task); err == nil {
					q.configID, err = pathID(config)
				}
				return err
			}
		}
	}
	return receipt.Refuse(receipt.UnsupportedOperation, "no A2A operation has this method and path")
}

func matchRoute(template, path string) (task, config string, ok bool) {
	for template != "" && path != "" {
		var want, got string
		want, template = nextSegment(template)
		got, path = nextSegment(path)
		switch name, verb, _ := strings.Cut(want, "}"); name {
		case "{task":
			if task, ok = strings.CutSuffix(got, verb); !ok || task == "" {
				return "", "", false
			}
		case "{config":
			if config = got; config == "" {
				return "", "", false
			}
		default:
			if got != want {
				return "", "", false
			}
		}
	}
	return task, config, template == "" && path == ""
}

// nextSegment splits a path that starts with a slash before its second one.
func nextSegment(path string) (segment, rest string) {
	if end := strings.IndexByte(path[1:], '/'); end >= 0 {
		return path[1 : end+1], path[end+1:]
	}
	return path[1:], ""
}

// pathID decodes an id, and refuses one that a server which decodes before it
// routes would take for another route.
func pathID(escaped string) (string, error) {
	id, err := url.PathUnescape(escaped)
	folded := strings.ToLower(id)
	if err != nil || !isPlainPath(id) || strings.ContainsAny(id, "/?#;") || strings.HasSuffix(folded, ":cancel") || strings.HasSuffix(folded, ":subscribe") {
		return "", malformed("an id in the path could be read as another route")
	}
	return id, nil
}

// readQuery returns the version and the listed parameters under their own names,
// however they were spelled. The rest are dropped.
func readQuery(rawQuery string, listed []string) (url.Values, error) {
	if rawQuery == "" {
		return nil, nil
	}
	sent, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, malformed("the query is not valid")
	}
	kept := url.Values{}
	for key, values := range sent {
		for _, name := range append([]string{versionParameter}, listed...) {
			if !strictjson.SameName([]byte(key), name) {
				continue
			}
			if kept[name] = append(kept[name], values...); len(kept[name]) > 1 {
				return nil, malformed("the query gives %q twice", name)
			}
		}
	}
	return kept, nil
}

// restPath returns the request's path below an agent's interface.
func (q *request) restPath(tenant string) string {
	path := strings.Replace(q.op.routeIn(q.version), "{task}", url.PathEscape(q.taskID), 1)
	path = strings.Replace(path, "{config}", url.PathEscape(q.configID), 1)
	switch {
	case q.version == version03:
		return legacyPrefix + path
	case tenant != "":
		return "/" + url.PathEscape(tenant) + path
	default:
		return path
	}
}
