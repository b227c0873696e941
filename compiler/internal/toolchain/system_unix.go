//go:build unix

package toolchain

import (
	"io/fs"
	"os"
	"os/exec"
	"syscall"
)

// killChildrenOnCancel makes cancellation reach the programs that a compiler driver starts.
func killChildrenOnCancel(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

func isPrivate(dir fs.FileInfo) bool {
	stat, ok := dir.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid() && dir.Mode().Perm()&0o077 == 0
}
