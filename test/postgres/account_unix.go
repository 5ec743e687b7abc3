//go:build unix

package postgres

import (
	"errors"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// An account is the user that runs the server. The zero account is this process's.
type account struct{ other *syscall.Credential }

func findAccount() (account, error) {
	if os.Geteuid() != 0 {
		return account{}, nil
	}
	found, err := user.Lookup("nobody")
	if err != nil {
		return account{}, err
	}
	uid, uidErr := strconv.Atoi(found.Uid)
	gid, gidErr := strconv.Atoi(found.Gid)
	return account{&syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, errors.Join(uidErr, gidErr)
}

// attributes also give a process its own group, so that the janitor outlives Ctrl-C.
func (a account) attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: a.other, Setpgid: true}
}

func (a account) own(path string) error {
	if a.other == nil {
		return nil
	}
	return os.Chown(path, int(a.other.Uid), int(a.other.Gid))
}
