package host

import "syscall"

// The signal ends even a plugin that does not watch its standard input.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}

// This path stays right even if the file is replaced during a run.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }
