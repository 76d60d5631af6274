// Package rig runs the real rollcall binary on loopback, for end-to-end tests,
// benchmarks and the demo.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/test/tools"
)

// Build compiles rollcall into dir, with the race detector if the caller has it.
func Build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "rollcall")
	args := []string{"build", "-o", binary}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race", "-ldflags=-w")
	}
	_, err := tools.Output(exec.CommandContext(ctx, "go", append(args, "github.com/rollcall/rollcall/cmd/rollcall")...))
	return binary, err
}

// Rollcall is one installation: a folder with a configuration, its data and its log.
type Rollcall struct {
	Binary, Dir string
	// HTTP and NATS are the addresses that are reserved for it.
	HTTP, NATS string
	// Env is its whole environment. Nothing is inherited, so it finds no real cluster or token.
	Env []string
	// Process is the latest serve.
	Process *tools.Process
	command *exec.Cmd
}

// New reserves ports for an installation in dir.
func New(binary, dir string) (*Rollcall, error) {
	ports, err := tools.FreePorts(2)
	if err != nil {
		return nil, err
	}
	r := &Rollcall{Binary: binary, Dir: dir, HTTP: tools.Loopback(ports[0]), NATS: tools.Loopback(ports[1])}
	r.Env = []string{"HOME=" + dir, "ROLLCALL_CONFIG=" + r.ConfigFile(), "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	return r, nil
}

// ConfigFile is the path of the configuration.
func (r *Rollcall) ConfigFile() string { return filepath.Join(r.Dir, "rollcall.yaml") }

// DataDir is the path of the embedded server's data.
func (r *Rollcall) DataDir() string { return filepath.Join(r.Dir, "data") }

// Configure writes the configuration: data_dir, http, nats unless a section gives it, and then the sections.
func (r *Rollcall) Configure(sections ...string) error {
	text := fmt.Sprintf("data_dir: %s\nhttp: {listen: %q}\n", r.DataDir(), r.HTTP)
	if !slices.ContainsFunc(sections, func(s string) bool { return strings.HasPrefix(s, "nats:") }) {
		text += fmt.Sprintf("nats: {listen: %q}\n", r.NATS)
	}
	return os.WriteFile(r.ConfigFile(), []byte(text+strings.Join(sections, "\n")+"\n"), 0o600)
}

// Command returns rollcall with these arguments, not yet started.
func (r *Rollcall) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.Binary, args...)
	cmd.Env, cmd.Dir = r.Env, r.Dir
	return cmd
}

// Launch starts serve and returns at once.
func (r *Rollcall) Launch() (err error) {
	r.command = r.Command(context.Background(), "serve")
	r.Process, err = tools.Start(r.command, filepath.Join(r.Dir, "log"))
	return err
}

// Start starts serve and waits until it is ready.
func (r *Rollcall) Start(ctx context.Context) error {
	if err := r.Launch(); err != nil {
		return err
	}
	return r.WaitReady(ctx)
}

// WaitReady waits until /readyz answers 200.
func (r *Rollcall) WaitReady(ctx context.Context) error {
	return r.Process.WaitReady(ctx, func(ctx context.Context) error {
		_, err := r.Get(ctx, "/readyz")
		return err
	})
}

// Stop sends SIGTERM, and returns an error unless serve then exits with status 0.
func (r *Rollcall) Stop() error {
	if r.Process == nil {
		return nil
	}
	r.Process.Stop(time.Minute)
	process := r.Process
	if r.Process = nil; !r.command.ProcessState.Success() {
		return fmt.Errorf("rollcall serve ended with %s:\n%s", r.command.ProcessState, process.LogTail())
	}
	return nil
}

// Kill ends serve as kill -9 does.
func (r *Rollcall) Kill() {
	r.Process.Kill()
	r.Process = nil
}

// Log returns all that serve has printed, over all its runs.
func (r *Rollcall) Log() string {
	text, _ := os.ReadFile(filepath.Join(r.Dir, "log")) // There is none before the first run.
	return string(text)
}

// Get returns the body of one of serve's pages. Any status but 200 is an error that quotes it.
func (r *Rollcall) Get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.HTTP+path, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Result is how a terminal command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// String returns all of it, for a failure's message or a search.
func (r Result) String() string {
	return fmt.Sprintf("%s%s(exit status %d)", r.Stdout, r.Stderr, r.Status)
}

// Run runs a terminal command to its end. One that cannot be run has status -1.
func (r *Rollcall) Run(ctx context.Context, args ...string) Result {
	var stdout, stderr bytes.Buffer
	cmd := r.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		stderr.WriteString(err.Error())
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}
