package process

import "syscall"

// newProcAttributes also has the kernel kill the child if the parent is killed or panics.
func newProcAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
