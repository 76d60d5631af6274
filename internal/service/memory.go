package service

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/rollcall/rollcall/internal/loop"
)

const (
	// gcPercent halves Go's default headroom, unless GOGC is set. The heap is small, so collections are cheap.
	gcPercent = 50
	// limitShare of a container's memory limit is Go's soft limit, unless GOMEMLIMIT is set.
	// The rest is for the binary's pages and a CLI in the same container.
	limitShare = 0.65
	// A burst allocates at least burstBytes, and a calm second under calmBytes.
	burstBytes, calmBytes = 16 << 20, 1 << 20
	// calmSeconds outlasts the ten for which the embedded server caches what it has read.
	calmSeconds = 12
)

// keepSmall returns to the system what each burst of work leaves behind, such as a
// relist's pages. Left alone, a quiet Go process holds that for minutes.
func keepSmall(ctx context.Context) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	_, _ = memlimit.Set(memlimit.WithRatio(limitShare)) // It fails where there are no cgroups, and so no limit.
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var before, tidied uint64
	calm := 0
	loop.Every(ctx, time.Second, func() {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if calm++; now-before >= calmBytes {
			calm = 0
		}
		if before = now; calm >= calmSeconds && now-tidied >= burstBytes {
			runtime.GC() // Pooled buffers outlive one collection.
			debug.FreeOSMemory()
			tidied = now
		}
	})
	return nil
}
