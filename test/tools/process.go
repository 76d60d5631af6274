package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	// patience bounds every wait, generously enough for a machine that is heavily loaded.
	patience     = 3 * time.Minute
	pollInterval = 50 * time.Millisecond
	tailLines    = 30
)

// Process is a child process that logs to a file.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs cmd, appending its output to the file log unless cmd sends it elsewhere.
// The child has its own process group, so Ctrl-C reaches only the parent, which can stop things in order.
// On Linux the child is killed when the parent dies, however that happens.
func Start(cmd *exec.Cmd, log string) (*Process, error) {
	return start(cmd, log, syscall.SIGKILL)
}

// StartSupervisor is Start for a program with children of its own. It gets SIGTERM when the parent
// dies, so that it can take them along.
func StartSupervisor(cmd *exec.Cmd, log string) (*Process, error) {
	return start(cmd, log, syscall.SIGTERM)
}

func start(cmd *exec.Cmd, log string, onParentDeath syscall.Signal) (*Process, error) {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = file
	}
	if cmd.Stderr == nil {
		cmd.Stderr = file
	}
	cmd.SysProcAttr = childAttributes(onParentDeath)

	p := &Process{cmd: cmd, log: log, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the death signal when the starting thread ends, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		started <- cmd.Start()
		_ = cmd.Wait() // the outcome is kept in cmd.ProcessState
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// WaitReady polls ready until it returns nil. If the process exits or time runs out first,
// the error ends with the tail of its log.
func (p *Process) WaitReady(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(fmt.Errorf("it ended with %s", p.cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	if err := Poll(ctx, ready); err != nil {
		return fmt.Errorf("%s is not ready: %w\n%s", filepath.Base(p.cmd.Path), err, p.LogTail())
	}
	return nil
}

// Stop sends SIGTERM and waits for the process to end, killing it if that takes longer than grace.
func (p *Process) Stop(grace time.Duration) {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has ended already
	select {
	case <-p.exited:
	case <-time.After(grace):
		p.Kill()
	}
}

// Kill ends the process as kill -9 does, and waits until it is gone. It is harmless to repeat.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.exited
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended. The command's ProcessState then says how.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// LogTail returns the last lines of the log.
func (p *Process) LogTail() string {
	log, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

// Poll calls check until it returns nil, ctx ends or three minutes pass. Its error includes check's last one.
func Poll(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}
