package service

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/rollcall/rollcall/internal/loop"
)

const (
	// gcPercent halves Go's default headroom, unless GOGC is set. The heap is small, so collections are cheap.
	gcPercent = 50
	// A burst has allocated at least burstBytes, and is over once a spell of calmFor allocates under calmBytes.
	burstBytes, calmBytes = 16 << 20, 1 << 20
	calmFor               = 4 * time.Second
)

// keepSmall returns to the system what each burst of work leaves behind, such as a
// relist's pages. Left alone, a quiet Go process holds that for minutes.
func keepSmall(ctx context.Context) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var before, tidied uint64
	loop.Every(ctx, calmFor, func() {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-tidied >= burstBytes && now-before < calmBytes {
			runtime.GC() // Pooled buffers outlive one collection.
			debug.FreeOSMemory()
			tidied = now
		}
		before = now
	})
	return nil
}
