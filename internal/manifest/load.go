package manifest

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Load is Parse for a file, or for the .yaml, .yml, .json and .jsonl files in
// and below a folder, in order of name. It follows links and skips names that
// start with a dot, so a mounted Kubernetes ConfigMap is read once. It also skips
// *.schema.json, which is kept beside the resources for editors.
func Load(path string) ([]Document, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	var r reader
	if info.IsDir() {
		r.folder(path, []fs.FileInfo{info})
	} else {
		r.file(path)
	}
	return r.result(path)
}

// Read is Parse for a stream.
func Read(name string, in io.Reader) ([]Document, error) {
	var r reader
	r.read(name, in)
	return r.result(name)
}

// folder reads a folder. open holds it and the folders that led to it.
func (r *reader) folder(path string, open []fs.FileInfo) {
	entries, err := os.ReadDir(path)
	if err != nil {
		r.fail(err)
	}
	for _, entry := range entries {
		if r.stopped || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(path, entry.Name())
		info, err := os.Stat(path)
		switch {
		case err != nil:
			r.fail(err)
		case !info.IsDir():
			if format(path) != unknownFormat && !strings.HasSuffix(path, ".schema.json") {
				r.file(path)
			}
		case slices.ContainsFunc(open, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
			r.fail(&Error{File: path, Message: "links to a folder that holds it"})
		default:
			r.folder(path, append(open, info))
		}
	}
}

func (r *reader) file(path string) {
	file, err := os.Open(path)
	if err != nil {
		r.fail(err)
		return
	}
	defer file.Close()
	r.read(path, file)
}

func (r *reader) read(name string, in io.Reader) {
	data, err := io.ReadAll(io.LimitReader(in, maxBytes+1))
	if err != nil {
		r.fail(err)
		return
	}
	r.parse(name, data)
}
