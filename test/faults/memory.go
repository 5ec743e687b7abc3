package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

const memoryCap = 512_000_000

// capMemory has a server start in a cgroup of its own. Where none can be made, GOMEMLIMIT
// stands in, at what the server would take from one, and only checkPeak holds it to the cap.
func (s *server) capMemory() {
	group, err := newCgroup()
	if err != nil {
		s.t.note("GOMEMLIMIT stands in for a cgroup for %s: %v", s.name, err)
		s.env = []string{fmt.Sprint("GOMEMLIMIT=", memoryCap/10*9)}
		return
	}
	s.t.cleanup(func() {
		if s.Process != nil {
			s.kill()
		}
		s.t.claim(os.Remove(group) == nil, "cannot remove %s", group)
	})
	s.command = append([]string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, group}, s.command...)
}

// newCgroup makes one inside this process's own, whose limits therefore still apply.
// That takes cgroup v1: in v2, a group that holds processes cannot limit its children's memory.
func newCgroup() (string, error) {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	own := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindSubmatch(groups)
	if own == nil {
		return "", errors.New("there is no cgroup v1 memory controller")
	}
	group, err := os.MkdirTemp(filepath.Join("/sys/fs/cgroup/memory", string(own[1])), "waybill-faults-")
	if err != nil {
		return "", err
	}
	for file, value := range map[string]int{"memory.limit_in_bytes": memoryCap, "memory.swappiness": 0} {
		if err := os.WriteFile(filepath.Join(group, file), []byte(strconv.Itoa(value)), 0); err != nil {
			return "", errors.Join(err, os.Remove(group))
		}
	}
	return group, nil
}

// checkPeak claims that a server is alive and has stayed under the cap, and returns its peak in MiB.
func (s *server) checkPeak() int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	field := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if field == nil {
		s.t.must(fmt.Errorf("%s has died", s.name))
	}
	kibibytes, _ := strconv.Atoi(string(field[1]))
	s.t.claim(kibibytes<<10 <= memoryCap, "%s took %d MiB", s.name, kibibytes>>10)
	return kibibytes >> 10
}
