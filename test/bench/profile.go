package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/waybill-gateway/waybill/test/process"
)

// build builds waybill, with overlay/profile.go in it if profiles are wanted.
func build(s settings) (string, error) {
	if s.profiles == "" {
		return process.Build(s.dir)
	}
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root, path := strings.TrimSpace(string(module)), filepath.Join(s.dir, "overlay.json")
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{
		filepath.Join(root, "cmd/waybill/bench_profile.go"): filepath.Join(root, "test/bench/overlay/profile.go"),
	}})
	if err := errors.Join(err, os.WriteFile(path, overlay, 0o600), os.MkdirAll(s.profiles, 0o755)); err != nil {
		return "", err
	}
	return process.Build(s.dir, "-tags", "overlay", "-overlay", path)
}

func (s *stage) profilePath(command string) string {
	return filepath.Join(s.profiles, s.name+"-"+command+".pprof")
}

// profile runs load, under a CPU profile of the replica and the controller if wanted.
func (s *stage) profile(load func() error) error {
	if s.profiles == "" {
		return load()
	}
	servers := map[string]*process.Process{"dataplane": s.proxies[0].process, "controller": s.proxies[0].controller}
	for command, server := range servers {
		if err := errors.Join(os.RemoveAll(s.profilePath(command)), syscall.Kill(server.PID(), syscall.SIGUSR1)); err != nil {
			return err
		}
	}
	err := load()
	for command, server := range servers {
		err = errors.Join(err, syscall.Kill(server.PID(), syscall.SIGUSR1), server.Await("its profile", func() bool {
			_, err := os.Stat(s.profilePath(command))
			return err == nil
		}))
	}
	return err
}
