package tools

import (
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/gofrs/flock"
)

// The range lies below the ephemeral ports of Linux and macOS, so the kernel never hands one of them
// to somebody else between its reservation and its use. It also avoids Nomad's dynamic ports.
const (
	firstPort = 14000
	lastPort  = 19999
)

// reserved keeps the locks reachable, since collecting one would release it.
var reserved struct {
	sync.Mutex
	locks []*flock.Flock
}

// FreePorts reserves n loopback ports until this process exits. No other caller, in this process or
// another, gets them meanwhile, so a server may also stop and start again on its port.
func FreePorts(n int) ([]int, error) {
	dir, err := lockDir()
	if err != nil {
		return nil, err
	}
	reserved.Lock()
	defer reserved.Unlock()

	var ports []int
	for port := firstPort; len(ports) < n; port++ {
		if port > lastPort {
			return nil, fmt.Errorf("fewer than %d loopback ports are free between %d and %d", n, firstPort, lastPort)
		}
		lock := flock.New(filepath.Join(dir, "port-"+strconv.Itoa(port)))
		locked, err := lock.TryLock()
		if err != nil {
			return nil, err
		}
		if !locked {
			continue
		}
		reserved.locks = append(reserved.locks, lock)
		if listener, err := net.Listen("tcp", Loopback(port)); err == nil {
			_ = listener.Close()
			ports = append(ports, port)
		}
	}
	return ports, nil
}

// Loopback returns the address of port on 127.0.0.1.
func Loopback(port int) string {
	return "127.0.0.1:" + strconv.Itoa(port)
}
