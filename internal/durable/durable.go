// Package durable changes files so that a power cut leaves the old or the new, and
// the new once the change has returned.
package durable

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Replace gives a file, readable only by its owner, all that write writes or none of it.
func Replace(path string, write func(io.Writer) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := write(file); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return Rename(file.Name(), path)
}

// Rename renames a file that has been synced.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	// Windows cannot sync a folder, and nobody can sync one that they may not read.
	if folder, err := os.Open(filepath.Dir(to)); err == nil {
		_ = folder.Sync()
		return folder.Close()
	}
	return nil
}

// WriteLine is Replace with one line of text.
func WriteLine(path, line string) error {
	return Replace(path, func(file io.Writer) error {
		_, err := io.WriteString(file, line+"\n")
		return err
	})
}
