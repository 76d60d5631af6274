package main

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/test/kubetest"
)

const (
	memoryTarget = 82 * mib
	peakTarget   = 1.25 * memoryTarget
	busyTarget   = 0.5
	// window is how long CPU time and writes are counted for.
	window = 15 * time.Second
)

func measureMemory(t *trial) error {
	p, err := t.startPair(t.fleet)
	if err != nil {
		return err
	}
	ours, theirs, err := p.usageAfter(settling)
	if err != nil {
		return err
	}
	t.table.add(row{
		"Resident memory, 5,000 Deployments", fmt.Sprintf("%s (%s is the binary)", ours.resident, ours.mapped), "informer " + theirs.resident.String(),
		"≤ 82 MiB, ≤ ½ informer", ours.resident <= min(memoryTarget, theirs.resident/2),
	})
	t.table.add(row{"Peak, first start", ours.peak.String(), "informer " + theirs.peak.String(), "≤ " + peakTarget.String(), ours.peak <= peakTarget})
	t.table.add(row{measure: "Ready, first start", value: seconds(p.ours.readyIn), baseline: "informer " + seconds(p.theirs.syncedIn)})

	idle, err := t.cost(p, "Idle", func() error { t.sleep(window); return nil })
	if err != nil {
		return err
	}
	if _, err := t.cost(p, "5 pods replaced a second", func() error { return t.churn(t.fleet, 5) }); err != nil {
		return err
	}
	p.theirs.Kill()
	if err := t.measureRestart(p.ours); err != nil {
		return err
	}
	return t.measureRelist(p.ours, idle)
}

// cost reports the CPU time and writes during an activity, and returns the percentage of a core.
func (t *trial) cost(p pair, activity string, during func() error) (float64, error) {
	oursBefore, theirsBefore, err := p.usageAfter(0)
	if err != nil {
		return 0, err
	}
	if err := during(); err != nil {
		return 0, err
	}
	ours, theirs, err := p.usageAfter(0)
	if err != nil {
		return 0, err
	}
	busy, written := ours.busySince(oursBefore), ours.written-oursBefore.written
	t.table.add(row{
		activity, fmt.Sprintf("%.2f%% of a core, %.0f bytes written", busy, written), fmt.Sprintf("informer %.2f%%", theirs.busySince(theirsBefore)),
		"< 0.5%, no writes", busy < busyTarget && written == 0,
	})
	return busy, nil
}

// churn deletes pods, each of another Deployment, whose status then dips and recovers.
func (t *trial) churn(c *kubetest.Cluster, perSecond int) error {
	tick := time.NewTicker(time.Second / time.Duration(perSecond))
	defer tick.Stop()
	for n := range perSecond * int(window.Seconds()) {
		i := fleet.copies - 1 - n
		pods := c.Core.Pods(fleet.namespace(i))
		found, err := pods.List(t.ctx, metav1.ListOptions{LabelSelector: "app=" + fleet.name(i)})
		if err != nil || len(found.Items) == 0 {
			return fmt.Errorf("find a pod of %s: %w", fleet.name(i), err)
		}
		if err := pods.Delete(t.ctx, found.Items[0].Name, *metav1.NewDeleteOptions(0)); err != nil {
			return err
		}
		<-tick.C
	}
	return nil
}

func (t *trial) measureRestart(s *subject) error {
	var ours, theirs samples
	for range 3 {
		baseline, err := t.startStock(t.fleet)
		if err != nil {
			return err
		}
		baseline.Kill()
		if err := s.restart(); err != nil {
			return err
		}
		ours, theirs = append(ours, s.readyIn), append(theirs, baseline.syncedIn)
	}
	t.table.add(row{
		"Ready after a restart, median of 3", seconds(ours.median()), "informer " + seconds(theirs.median()),
		"≤ informer + 1 s", ours.median() <= theirs.median()+time.Second,
	})
	return nil
}

// measureRelist hurries the periodic relist, and spreads its cost over the default interval.
func (t *trial) measureRelist(s *subject, idle float64) error {
	const every, relists, byDefault = 5 * time.Second, 2, 5 * time.Minute
	if err := s.Configure(watching("prod", t.fleet), s.slack.Section(), fmt.Sprintf("watch: {relist: '@every %s'}", every)); err != nil {
		return err
	}
	if err := s.restart(); err != nil {
		return err
	}
	before, err := usageOf(s.Process)
	if err != nil {
		return err
	}
	t.sleep(relists*every + every/2 - s.readyIn/2)
	after, err := usageOf(s.Process)
	if err != nil {
		return err
	}
	each, written := (after.cpu-before.cpu)/relists, after.written-before.written
	busy := idle + 100*each.Seconds()/byDefault.Seconds()
	t.table.add(row{
		"Idle, plus the relist every 5 minutes", fmt.Sprintf("%.2f%% (%s of CPU each), %.0f bytes written", busy, seconds(each), written), "",
		"< 0.5%, no writes", busy < busyTarget && written == 0,
	})
	t.table.add(row{"Peak, restart and relists", after.peak.String(), "", "≤ " + peakTarget.String(), after.peak <= peakTarget})
	return nil
}

// footprint is the memory and start times of both programs on one cluster.
type footprint struct {
	ours, theirs            usage
	first, restart, syncing time.Duration
}

func (t *trial) footprint(populations ...population) (f footprint, err error) {
	err = t.try(t.ctx, func(t *trial) error {
		c, err := t.cluster(false, populations...)
		if err != nil {
			return err
		}
		p, err := t.startPair(c, "-all-kinds")
		if err != nil {
			return err
		}
		if f.ours, f.theirs, err = p.usageAfter(settling); err != nil {
			return err
		}
		f.first, f.syncing = p.ours.readyIn, p.theirs.syncedIn
		err = p.ours.restart()
		f.restart = p.ours.readyIn
		return err
	})
	return f, err
}

func (f footprint) row(measure string) row {
	return row{
		measure:  measure,
		value:    fmt.Sprintf("%s, peak %s, restart %s", f.ours.resident, f.ours.peak, seconds(f.restart)),
		baseline: fmt.Sprintf("informer %s, %s", f.theirs.resident, seconds(f.syncing)),
	}
}

// measureShapes holds other clusters to the fleet's target.
func measureShapes(t *trial) error {
	for _, shape := range []struct {
		name        string
		populations []population
	}{
		{"1,000 Deployments of 400 variables", []population{{huge, 1000, 50}}},
		{"2,500 StatefulSets and 2,500 DaemonSets, in 2,500 namespaces", []population{{stateful, 2500, 2500}, {perNode, 2500, 2500}}},
	} {
		f, err := t.footprint(shape.populations...)
		if err != nil {
			return err
		}
		r := f.row(shape.name)
		r.target, r.met = "≤ 82 MiB, peak ≤ "+peakTarget.String(), f.ours.resident <= memoryTarget && f.ours.peak <= peakTarget
		t.table.add(r)
	}
	return nil
}

func measureScale(t *trial) error {
	const few, many = 5000, 50_000
	small, err := t.footprint(population{typical, few, 1})
	if err != nil {
		return err
	}
	t.table.add(small.row("5,000 Deployments in one namespace"))
	large, err := t.footprint(population{typical, many, 1})
	if err != nil {
		return err
	}
	t.table.add(large.row("50,000 Deployments in one namespace"))
	each := (large.ours.resident - small.ours.resident) / (many - few)
	t.table.add(row{
		"Memory for each further Deployment", each.String(), "informer " + ((large.theirs.resident - small.theirs.resident) / (many - few)).String(),
		"≤ 2.5 KiB", each <= 2.5*kib,
	})
	first, restart := large.first.Seconds()/small.first.Seconds(), large.restart.Seconds()/small.restart.Seconds()
	t.table.add(row{
		"Start time, for 10× the Deployments", fmt.Sprintf("first %.1f× (%s), restart %.1f×", first, seconds(large.first), restart),
		fmt.Sprintf("informer %.1f×", large.syncing.Seconds()/small.syncing.Seconds()), "linear: ≤ 12×", max(first, restart) <= 10*linear,
	})
	return nil
}

// linear is how far a cost may outgrow its input and still count as linear, for noise.
const linear = 1.2
