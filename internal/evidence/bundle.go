package evidence

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// The kinds of file in a bundle. Each file's name is its number and its kind.
// docs/investigating.md describes them.
const (
	headerFile    = "header.json"
	linkFile      = "link.json"
	changesFile   = "earlier-changes.jsonl"
	resourcesFile = "resources.jsonl"
	entriesFile   = "entries.jsonl"
)

const (
	// maxFileBytes is far above what any part of a run renders as.
	maxFileBytes = 128 << 20
	// maxFileLines is several times what a controller sends at once.
	maxFileLines = 1 << 16
	blockSize    = 512
)

var (
	errCutShort = errors.New("the bundle is cut short, or is no tar")
	errRepacked = errors.New("the bundle's entries are sound, but the tar around them is not as it was exported")
)

// A framer gives the bytes of the tar around a bundle's files, which depend only on
// their kinds and sizes. So a reader can check those bytes too.
type framer struct {
	files   int
	padding int
}

// next returns what goes between the last file and the next.
func (f *framer) next(kind string, size int) []byte {
	frame := bytes.NewBuffer(make([]byte, f.padding, f.padding+blockSize))
	header := &tar.Header{Name: fmt.Sprintf("%08d-%s", f.files, kind), Size: int64(size), Mode: 0o600, Format: tar.FormatUSTAR}
	_ = tar.NewWriter(frame).WriteHeader(header) // A name that does not fit gives no header, which matches no tar.
	f.files, f.padding = f.files+1, -size&(blockSize-1)
	return frame.Bytes()
}

// end returns what follows the last file.
func (f *framer) end() []byte { return make([]byte, f.padding+2*blockSize) }

type bundleWriter struct {
	out io.Writer
	framer
	// pieces has a buffer for each share of the rendering.
	pieces [][]byte
}

func (w *bundleWriter) write(p part) error {
	if p.GetHeader() != nil {
		return w.file(headerFile, messageLine(p.GetHeader()))
	}
	if p.link != nil {
		return w.file(linkFile, messageLine(p.link))
	}
	var changes, resources []byte
	for _, proof := range p.GetEarlierChanges() {
		changes = appendChangeLine(changes, proof)
	}
	for _, body := range p.GetResources() {
		resources = appendResourceLine(resources, body)
	}
	return errors.Join(w.file(changesFile, changes), w.file(resourcesFile, resources), w.file(entriesFile, w.render(p)...))
}

func (w *bundleWriter) render(p part) [][]byte {
	if w.pieces == nil {
		w.pieces = make([][]byte, shares())
	}
	entries, checkpoints := p.GetEntries(), map[int64]string{}
	for _, checkpoint := range p.GetCheckpoints() {
		checkpoints[receipt.ClaimedSize(checkpoint)-1] = checkpoint
	}
	inShares(len(entries), len(w.pieces), func(share, start, stop int) {
		lines := w.pieces[share][:0]
		for _, stored := range entries[start:stop] {
			lines = appendEntryLine(lines, stored, checkpoints[stored.GetIndex()])
		}
		w.pieces[share] = lines
	})
	return w.pieces
}

// file writes a file, unless it would be empty.
func (w *bundleWriter) file(kind string, pieces ...[]byte) error {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	if size == 0 {
		return nil
	}
	for _, piece := range slices.Concat([][]byte{w.next(kind, size)}, pieces) {
		if _, err := w.out.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

func (w *bundleWriter) close() error {
	_, err := w.out.Write(w.end())
	return err
}

// A frameReader keeps the start of what is read through it while it is told to.
type frameReader struct {
	io.Reader
	keeping bool
	kept    []byte
}

func (r *frameReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.keeping && len(r.kept) < 4*blockSize {
		r.kept = append(r.kept, p[:n]...)
	}
	return n, err
}

// readBundle yields a bundle's parts. A tar that was packed again is refused only
// at its end, so that an entry that was changed in it is still named.
func readBundle(ctx context.Context, bundle io.Reader) iter.Seq2[part, error] {
	return ahead(ctx, func(_ context.Context, yield func(part) bool) error {
		in := &frameReader{Reader: bundle}
		archive, asExported := tar.NewReader(in), true
		var frames framer
		var content bytes.Buffer
		for {
			in.keeping, in.kept = true, in.kept[:0]
			file, err := archive.Next()
			switch {
			case errors.Is(err, io.EOF):
				_, _ = io.CopyN(io.Discard, in, 1) // Nothing may follow.
				if asExported && bytes.Equal(in.kept, frames.end()) {
					return nil
				}
				return errRepacked
			case err != nil:
				return fmt.Errorf("%w: %w", errCutShort, err)
			case file.Size > maxFileBytes:
				return fmt.Errorf("the file %q is too large for a bundle", file.Name)
			}
			_, kind, _ := strings.Cut(file.Name[strings.LastIndexByte(file.Name, '/')+1:], "-")
			asExported = asExported && file.Size > 0 && bytes.Equal(in.kept, frames.next(kind, int(file.Size)))
			if file.Size == 0 {
				continue
			}

			in.keeping = false
			content.Reset()
			_, readErr := content.ReadFrom(archive)
			p, ok := readFile(kind, content.Bytes())
			if !ok {
				return fmt.Errorf("the file %q has been altered, or does not belong in a bundle", file.Name)
			}
			if !yield(p) {
				return nil
			}
			if readErr != nil {
				return fmt.Errorf("%w: %w", errCutShort, readErr)
			}
		}
	})
}

// readFile returns a part that shares no memory with content.
func readFile(kind string, content []byte) (p part, ok bool) {
	if bytes.Count(content, []byte("\n")) > maxFileLines {
		return p, false
	}
	p.ReadLogResponse = new(waybillv1.ReadLogResponse)
	switch lines := slices.Collect(bytes.Lines(content)); kind {
	case headerFile:
		p.Header = new(waybillv1.LogHeader)
		ok = readMessageLine(content, p.GetHeader())
	case linkFile:
		p.link = new(waybillv1.Proof)
		ok = readMessageLine(content, p.link)
	case changesFile:
		p.EarlierChanges, ok = readLines(lines, readChangeLine)
	case resourcesFile:
		p.Resources, ok = readLines(lines, readResourceLine)
	case entriesFile:
		p.Entries, p.Checkpoints = readEntryLines(lines)
		ok = true
	}
	return p, ok
}

func readLines[T any](lines [][]byte, read func([]byte) (T, bool)) ([]T, bool) {
	items := make([]T, len(lines))
	for i, line := range lines {
		var ok bool
		if items[i], ok = read(line); !ok {
			return nil, false
		}
	}
	return items, true
}

func readEntryLines(lines [][]byte) ([]*waybillv1.StoredEntry, []string) {
	entries, checkpoints := make([]*waybillv1.StoredEntry, len(lines)), make([]string, len(lines))
	inShares(len(lines), shares(), func(_, start, stop int) {
		var scratch []byte
		for i := start; i < stop; i++ {
			entries[i] = new(waybillv1.StoredEntry)
			checkpoints[i], scratch = readEntryLine(lines[i], scratch, entries[i])
			if entries[i].GetAltered() {
				checkpoints[i] = ""
			}
		}
	})
	return entries, slices.DeleteFunc(checkpoints, func(checkpoint string) bool { return checkpoint == "" })
}
