package http1

import (
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"
)

// appendHead appends a response up to its body. It leaves out a field that could
// break its line.
func appendHead(head []byte, status int, date string, header http.Header) []byte {
	head = strconv.AppendInt(append(head, "HTTP/1.1 "...), int64(status), 10)
	head = append(append(head, ' '), http.StatusText(status)...)
	head = append(append(head, "\r\nDate: "...), date...)
	for name, values := range header {
		for _, value := range values {
			if httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
				head = append(append(append(append(head, "\r\n"...), name...), ": "...), value...)
			}
		}
	}
	return append(head, "\r\n\r\n"...)
}

// A date is the Date field of one second.
type date struct {
	second int64
	text   string
}

func (d *date) now() string {
	if now := time.Now(); now.Unix() != d.second {
		d.second, d.text = now.Unix(), now.UTC().Format(http.TimeFormat)
	}
	return d.text
}
