//go:build !linux

package process

import "syscall"

func newProcAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
