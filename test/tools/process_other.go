//go:build !linux

package tools

import "syscall"

// Only Linux can tie a child's life to its parent's.
func childAttributes(syscall.Signal) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
