package jsonrpc

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

var errOverLimit = errors.New("over the limit")

// ReadBody returns a request's body, which may be empty. It refuses one over
// limit bytes, and any that a server might decode into other text than its bytes
// are in UTF-8. A refused body is returned too if it was read, for its digest.
func ReadBody(r *http.Request, limit int64) ([]byte, error) {
	body, err := readAll(r.Body, r.ContentLength, limit)
	switch {
	case errors.Is(err, errOverLimit):
		return nil, receipt.Refuse(receipt.TooLarge, "the body is over the limit of %d bytes", limit)
	case err != nil:
		return nil, receipt.RefusalOr(err, receipt.MalformedRequest, "the body broke off")
	case isEncoded(r.Header):
		return body, receipt.Refuse(receipt.MalformedRequest, "send the body with no Content-Encoding")
	case len(body) > 0 && !IsJSON(r.Header):
		return body, receipt.Refuse(receipt.MalformedRequest, "the Content-Type must be application/json, in UTF-8")
	}
	return body, nil
}

// ReadReply returns the body of an upstream's reply, whose length is -1 if unknown.
func ReadReply(body io.Reader, length, limit int64) ([]byte, error) {
	data, err := readAll(body, length, limit)
	if err == nil {
		return data, nil
	}
	if errors.Is(err, errOverLimit) {
		return nil, receipt.Refuse(receipt.UpstreamInvalid, "the reply is over the limit of %d bytes", limit)
	}
	return nil, receipt.RefusalOr(err, receipt.UpstreamLost, "the reply broke off, and the call may have run")
}

// readAll reads a body to its end, which lets its connection be used again. A stated
// length is allocated at once, since the gate has found room for it.
func readAll(body io.Reader, length, limit int64) ([]byte, error) {
	if length > limit {
		return nil, errOverLimit
	}
	if length < 0 {
		data, err := io.ReadAll(io.LimitReader(body, limit+1))
		if int64(len(data)) > limit {
			return nil, errOverLimit
		}
		return data, err
	}
	data := make([]byte, length+1)
	for n := 0; n < len(data); {
		read, err := body.Read(data[n:])
		if n += read; errors.Is(err, io.EOF) && int64(n) == length {
			return data[:n], nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, io.ErrShortBuffer
}

func isEncoded(header http.Header) bool {
	for _, encoding := range header["Content-Encoding"] {
		if encoding != "" && !strings.EqualFold(encoding, "identity") {
			return true
		}
	}
	return false
}

// IsJSON reports whether the headers name one JSON media type, such as
// application/json or application/a2a+json, and no charset but UTF-8.
func IsJSON(header http.Header) bool {
	values := header["Content-Type"]
	if len(values) != 1 {
		return false
	}
	if values[0] == "application/json" {
		return true
	}
	mediaType, parameters, err := mime.ParseMediaType(values[0])
	if charset, named := parameters["charset"]; err != nil || named && !strings.EqualFold(charset, "utf-8") {
		return false
	}
	return mediaType == "application/json" || strings.HasPrefix(mediaType, "application/") && strings.HasSuffix(mediaType, "+json")
}
