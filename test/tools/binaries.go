// Package tools finds the programs that tests and the demo need, and runs them as child processes.
package tools

import (
	"cmp"
	"context"
	_ "embed" // the installer travels with the package, so it works from any directory
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

//go:embed install.sh
var installer string

// Binary returns the path of etcd, kube-apiserver, kube-controller-manager, kubectl, helm or nomad.
// It looks in ROLLCALL_TEST_BIN if that is set, and otherwise installs the pinned builds on first use.
func Binary(ctx context.Context, name string) (string, error) {
	locks, err := lockDir()
	if err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(locks, "install"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return "", fmt.Errorf("wait for another installation of %s: %w", name, err)
	}
	defer lock.Close()

	out, err := Output(exec.CommandContext(ctx, "sh", "-c", installer, "install.sh", "servers"))
	if err != nil {
		return "", err
	}
	dir, err := filepath.Abs(strings.TrimSpace(out))
	if err != nil {
		return "", err
	}
	path, err := exec.LookPath(filepath.Join(dir, name))
	if err != nil {
		return "", fmt.Errorf("put %s in %s, or point ROLLCALL_TEST_BIN at a folder that has it: %w", name, dir, err)
	}
	return path, nil
}

// Chromium returns the path of the browser named by ROLLCALL_TEST_CHROMIUM, or of chromium on PATH.
func Chromium() (string, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv("ROLLCALL_TEST_CHROMIUM"), "chromium"))
	if err != nil {
		return "", fmt.Errorf("install chromium, or set ROLLCALL_TEST_CHROMIUM to the path of Chromium or Chrome: %w", err)
	}
	return path, nil
}

// Output runs cmd and returns its standard output, even if it fails. The error then quotes its standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s (%s: %w)", strings.TrimSpace(stderr.String()), filepath.Base(cmd.Path), err)
	}
	return stdout.String(), nil
}

// lockDir holds the files on which this user's test processes take turns.
func lockDir() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "rollcall", "locks")
	return dir, os.MkdirAll(dir, 0o700)
}
