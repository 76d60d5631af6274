package customtest

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/test/kubetest"
)

// Upgrade is an UpgradeTask, and the Job that works on it.
type Upgrade struct {
	*Object
	// Ago is how far in the past the Job's writes are dated.
	Ago time.Duration

	steps   []Fields
	retries int
}

// StartUpgrade makes the task for a Jiva volume, from 1.12.0 to 2.0.0, and marks it as started.
func StartUpgrade(ctx context.Context, c *kubetest.Cluster, namespace, volume string) (*Upgrade, error) {
	o, err := UpgradeTasks.Create(ctx, c, namespace, "upgrade-jiva-volume-"+volume, "spec: {fromVersion: 1.12.0, toVersion: 2.0.0, jivaVolume: {pvName: "+volume+"}}")
	if err != nil {
		return nil, err
	}
	return &Upgrade{Object: o}, o.SetStatus(ctx, Fields{"phase": "Started", "startTime": stamp(time.Now())})
}

// Begin adds a step that is running.
func (u *Upgrade) Begin(ctx context.Context, step string) error {
	u.steps = append(u.steps, Fields{"step": step, "startTime": stamp(time.Now().Add(-u.Ago))})
	return u.report(ctx, "Waiting", "", "")
}

// Pass completes the latest step.
func (u *Upgrade) Pass(ctx context.Context) error {
	return u.report(ctx, "Completed", "step was successful", "")
}

// Fail ends the attempt at the latest step.
func (u *Upgrade) Fail(ctx context.Context, message, reason string) error {
	u.retries++
	return u.report(ctx, "Errored", message, reason)
}

// Retry begins another attempt, which forgets the steps of the last.
func (u *Upgrade) Retry(ctx context.Context) error {
	u.steps = nil
	return u.SetStatus(ctx, Fields{"upgradeDetailedStatuses": nil})
}

// End sets the phase: Success or Error.
func (u *Upgrade) End(ctx context.Context, phase string) error {
	return u.SetStatus(ctx, Fields{"phase": phase, "completedTime": stamp(time.Now())})
}

func (u *Upgrade) report(ctx context.Context, phase, message, reason string) error {
	latest := u.steps[len(u.steps)-1]
	latest["phase"], latest["message"], latest["reason"], latest["lastUpdatedAt"] = phase, message, reason, stamp(time.Now().Add(-u.Ago))
	return u.SetStatus(ctx, Fields{"upgradeDetailedStatuses": u.steps, "retries": u.retries})
}
