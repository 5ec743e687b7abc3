package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/test/process"
)

// cpuTime returns how long the threads of some processes have run, in user and kernel
// mode. schedstat counts nanoseconds, where stat counts hundredths of a second.
func cpuTime(pids ...int) (total time.Duration, err error) {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, path := range threads {
			var ran time.Duration
			text, _ := os.ReadFile(path)
			if _, err := fmt.Sscan(string(text), &ran); err == nil {
				total += ran
			}
		}
	}
	if total == 0 && len(pids) > 0 {
		return 0, fmt.Errorf("no CPU time for processes %v; the benchmark needs Linux's schedstat", pids)
	}
	return total, nil
}

// backing returns the processes that a proxy depends on: its controller, and any of PostgreSQL's.
func (p proxy) backing() (pids []int) {
	if p.controller != nil {
		pids = append(pids, p.controller.PID())
	}
	if p.database != 0 {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.database))
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			pids = append(pids, pid)
		}
	}
	return pids
}

// memory returns the bytes of a process that are resident now ("VmRSS"), were at
// most ("VmHWM"), or belong to no file ("RssAnon").
func memory(p *process.Process, field string) (float64, error) {
	var kibibytes float64
	_, err := fmt.Sscan(procField(fmt.Sprintf("/proc/%d/status", p.PID()), field), &kibibytes)
	return kibibytes * 1024, err
}

// procField returns the first value of a field in a file of "name: value" lines.
func procField(path, field string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == field {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
