package tools

import (
	"context"
	"errors"
	"net"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFailedStartShowsTheLog(t *testing.T) {
	p, err := Start(exec.Command("sh", "-c", "echo bad flag >&2; exit 3"), filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	err = p.WaitReady(t.Context(), func(context.Context) error { return errors.New("no answer") })
	assert.EqualError(t, err, "sh is not ready: it ended with exit status 3: no answer\nbad flag")
}

func TestPortsAreHandedOutOnce(t *testing.T) {
	first, err := FreePorts(1)
	require.NoError(t, err)
	second, err := FreePorts(1)
	require.NoError(t, err)
	assert.NotEqual(t, first, second)
	listener, err := net.Listen("tcp", Loopback(first[0]))
	require.NoError(t, err)
	require.NoError(t, listener.Close())
}

func TestMissingBinaryNamesTheRemedy(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("ROLLCALL_TEST_BIN", dir)
	_, err := Binary(t.Context(), "etcd")
	assert.ErrorContains(t, err, "put etcd in "+dir)
}
