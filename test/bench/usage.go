package main

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rollcall/rollcall/test/tools"
)

// usage is the kernel's account of a process at one moment.
type usage struct {
	at time.Time
	// resident includes mapped, the pages of the binary itself.
	resident, mapped, peak size
	cpu                    time.Duration
	written                size
}

func usageOf(p *tools.Process) (usage, error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return usage{}, fmt.Errorf("%w\n%s", err, p.LogTail())
	}
	status, statusErr := proc.NewStatus()
	stat, statErr := proc.Stat()
	io, ioErr := proc.IO()
	return usage{
		at: time.Now(), resident: size(status.VmRSS), mapped: size(status.RssFile), peak: size(status.VmHWM),
		cpu: time.Duration(stat.CPUTime() * float64(time.Second)), written: size(io.WriteBytes),
	}, errors.Join(statusErr, statErr, ioErr)
}

// busySince returns the percentage of one core that was used since before.
func (u usage) busySince(before usage) float64 {
	return 100 * (u.cpu - before.cpu).Seconds() / u.at.Sub(before.at).Seconds()
}

func load() string {
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if average, err := fs.LoadAvg(); err == nil {
			return fmt.Sprintf("%.2f", average.Load1)
		}
	}
	return "unknown"
}

func machine() string {
	model := runtime.GOARCH
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 {
			model = cpus[0].ModelName
		}
	}
	return fmt.Sprintf("%d cores of %s, %s", runtime.NumCPU(), model, runtime.Version())
}
