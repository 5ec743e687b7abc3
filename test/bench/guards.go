package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

// A guard is one SDK's own benchmark of a check that passes. Its paths are from the
// root of the repository.
type guard struct {
	name string
	// needs is a file that install makes.
	needs, install string
	command        []string
}

var guards = []guard{
	{name: "guard-go", command: []string{"go", "test", "-run", "^$", "-bench", "^BenchmarkGuardCheck$", "./sdk/go"}},
	{
		name: "guard-typescript", needs: "sdk/typescript/dist", install: "npm ci and npm run build in sdk/typescript",
		command: []string{"npm", "run", "--silent", "--prefix", "sdk/typescript", "bench"},
	},
	{
		name: "guard-python", needs: "sdk/python/.venv", install: "sdk/python/install",
		command: []string{"sdk/python/.venv/bin/python", "sdk/python/bench.py"},
	},
}

var checkTime = regexp.MustCompile(`([\d.]+) (ns/op|us per check)`)

// reportGuards times each guard that is installed.
func reportGuards(ctx context.Context, out io.Writer, chosen []guard) error {
	if len(chosen) == 0 {
		return nil
	}
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("find the repository: %w", err)
	}
	root := string(bytes.TrimSpace(module))
	var rows [][]string
	var failures []error
	for _, g := range chosen {
		log.Print(g.name)
		if _, err := os.Stat(filepath.Join(root, g.needs)); err != nil {
			rows = append(rows, []string{g.name, "skipped: run " + g.install})
		} else if micros, err := g.measure(ctx, root); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", g.name, err))
		} else {
			rows = append(rows, []string{g.name, fmt.Sprintf("%.0f", micros)})
		}
	}
	table(out, rows, "Guard", "µs per check")
	fmt.Fprintln(out)
	return errors.Join(failures...)
}

// measure returns the time of one check, in microseconds.
func (g guard) measure(ctx context.Context, root string) (float64, error) {
	command := exec.CommandContext(ctx, g.command[0], g.command[1:]...)
	command.Dir = root
	output, err := command.CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("%w\n%s", err, output)
	}
	found := checkTime.FindStringSubmatch(string(output))
	if found == nil {
		return 0, fmt.Errorf("it printed no time:\n%s", output)
	}
	figure, err := strconv.ParseFloat(found[1], 64)
	if found[2] == "ns/op" {
		figure /= 1e3
	}
	return figure, err
}
