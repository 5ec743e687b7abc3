package evidence

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A line of a bundle shows something as JSON, and ends with the bytes that it was
// rendered from. Reading one takes only those bytes, renders them again, and
// compares, so nothing can be shown that the log does not hold.

var (
	entryShape    = shapeOf(new(waybillv1.Entry))
	resourceShape = shapeOf(new(waybillv1.Resource))
)

func appendEntryLine(dst []byte, stored *waybillv1.StoredEntry, checkpoint string) []byte {
	if len(stored.GetEntry()) == 0 {
		dst = append(strconv.AppendInt(append(dst, `{"index":"`...), stored.GetIndex(), 10), `","pruned":true`...)
	} else {
		dst = appendMember(entryShape.appendOpen(dst, stored.GetEntry()), "leaf", stored.GetEntry())
	}
	dst = appendMember(dst, "attributes", stored.GetAttributes())
	dst = appendMember(dst, "leafHash", stored.GetLeafHash())
	if checkpoint != "" {
		dst = appendString(append(dst, `,"checkpoint":`...), []byte(checkpoint))
	}
	return append(dst, "}\n"...)
}

// readEntryLine marks the entry as altered unless the line is just as it would be
// written. It renders into scratch, and returns that for the next line.
func readEntryLine(line, scratch []byte, stored *waybillv1.StoredEntry) (checkpoint string, _ []byte) {
	rest, text := cutMember(bytes.TrimSuffix(line, []byte("}\n")), "checkpoint")
	checkpoint = strings.ReplaceAll(string(text), `\n`, "\n")
	rest, stored.LeafHash = cutBytes(rest, "leafHash")
	rest, stored.Attributes = cutBytes(rest, "attributes")
	_, stored.Entry = cutBytes(rest, "leaf")
	index, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte(`{"index":"`)), []byte(`"`))
	stored.Index, _ = strconv.ParseInt(string(index), 10, 64)

	scratch = appendEntryLine(scratch[:0], stored, checkpoint)
	stored.Altered = !bytes.Equal(line, scratch) || checkpoint != "" && receipt.ClaimedSize(checkpoint) != stored.GetIndex()+1
	return checkpoint, scratch
}

func appendChangeLine(dst []byte, proof *waybillv1.Proof) []byte {
	dst = appendMember(entryShape.appendOpen(dst, proof.GetEntry()), "leaf", proof.GetEntry())
	return append(appendMember(dst, "path", proof.GetPath()), "}\n"...)
}

func readChangeLine(line []byte) (*waybillv1.Proof, bool) {
	rest, path := cutBytes(bytes.TrimSuffix(line, []byte("}\n")), "path")
	_, leaf := cutBytes(rest, "leaf")
	proof := &waybillv1.Proof{Entry: leaf, Path: path}
	return proof, bytes.Equal(line, appendChangeLine(nil, proof))
}

func appendResourceLine(dst, body []byte) []byte {
	return append(appendMember(resourceShape.appendOpen(dst, body), "stored", body), "}\n"...)
}

func readResourceLine(line []byte) ([]byte, bool) {
	_, body := cutBytes(bytes.TrimSuffix(line, []byte("}\n")), "stored")
	return body, len(body) > 0 && bytes.Equal(line, appendResourceLine(nil, body))
}

// messageLine renders a message all of whose fields are verified.
func messageLine(message proto.Message) []byte {
	encoded, _ := proto.Marshal(message)
	return append(shapeOf(message).appendOpen(nil, encoded), "}\n"...)
}

func readMessageLine(line []byte, message proto.Message) bool {
	return protojson.Unmarshal(line, message) == nil && bytes.Equal(line, messageLine(message))
}

// appendMember adds bytes to an open object, unless there are none.
func appendMember(dst []byte, name string, value []byte) []byte {
	if len(value) == 0 {
		return dst
	}
	return appendBase64(append(append(append(dst, `,"`...), name...), `":`...), value)
}

// cutMember cuts the last member off an open object, if it has that name and is a
// string with no quote in it.
func cutMember(object []byte, name string) (rest, text []byte) {
	inner, closed := bytes.CutSuffix(object, []byte(`"`))
	start := bytes.LastIndexByte(inner, '"') + 1
	if rest, named := bytes.CutSuffix(inner[:start], []byte(`,"`+name+`":"`)); closed && named {
		return rest, inner[start:]
	}
	return object, nil
}

func cutBytes(object []byte, name string) (rest, value []byte) {
	rest, text := cutMember(object, name)
	value, _ = base64.StdEncoding.AppendDecode(nil, text)
	return rest, value
}
