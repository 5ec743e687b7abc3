//go:build !unix

package postgres

import "syscall"

type account struct{}

func findAccount() (account, error)              { return account{}, ErrNotInstalled }
func (account) attributes() *syscall.SysProcAttr { return nil }
func (account) own(string) error                 { return nil }
