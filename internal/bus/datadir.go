package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// dataDir holds the embedded server's store, and the files by which the CLI finds it.
type dataDir string

const (
	lockFile    = "lock"
	addressFile = "address"
	// lockPatience outlasts a CLI's look at the lock, and a process that is exiting.
	lockPatience = time.Second
)

func (d dataDir) path(name string) string { return filepath.Join(string(d), name) }

func passwordFile(user string) string { return user + ".password" }

func (d dataDir) unusable(err error) error {
	return fmt.Errorf("cannot use data_dir %s (%w); set data_dir to a directory that this user can write to, on a disk with room", d, err)
}

// lock creates the directory and keeps other processes out of it.
func (d dataDir) lock(ctx context.Context) (*flock.Flock, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, d.unusable(err)
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	lock := flock.New(d.path(lockFile))
	switch _, err := lock.TryLockContext(ctx, 20*time.Millisecond); {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("another rollcall is using data_dir %s; stop it, or give this one a data_dir of its own", d)
	case errors.Is(err, context.Canceled):
		return nil, err
	case err != nil:
		return nil, d.unusable(err)
	}
	d.forgetAddress()
	return lock, nil
}

// forgetAddress removes an address at which some other server might come to listen.
func (d dataDir) forgetAddress() { _ = os.Remove(d.path(addressFile)) }

// held reports whether a process has the lock. It creates nothing.
func (d dataDir) held() (bool, error) {
	lock := flock.New(d.path(lockFile), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	return !free, errors.Join(err, lock.Close())
}

func (d dataDir) read(name string) (string, error) {
	text, err := os.ReadFile(d.path(name))
	return strings.TrimSpace(string(text)), err
}

// write replaces a file in one step, so that a reader never sees part of it.
func (d dataDir) write(name, text string) error {
	next := d.path(name + ".new")
	if err := os.WriteFile(next, []byte(text+"\n"), 0o600); err != nil {
		return d.unusable(err)
	}
	if err := os.Rename(next, d.path(name)); err != nil {
		return d.unusable(err)
	}
	return nil
}

// password returns a user's password, which is made up once and then kept.
func (d dataDir) password(user string) (string, error) {
	password, err := d.read(passwordFile(user))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", d.unusable(err)
	}
	if password != "" {
		return password, nil
	}
	password = rand.Text()
	return password, d.write(passwordFile(user), password)
}

// checkRoom tries a write of more than any one message takes.
func (d dataDir) checkRoom() error {
	probe := d.path("room")
	defer os.Remove(probe)
	file, err := os.OpenFile(probe, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, 1<<20))
	return errors.Join(err, file.Sync(), file.Close())
}
