package customtest

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/test/kubetest"
)

// Release is a HelmRelease, and its controller.
type Release struct {
	*Object
	version    string
	generation int64
}

func releaseSpec(version, password string) string {
	return fmt.Sprintf("spec: {interval: 10m, chart: {spec: {chart: podinfo, version: %q}}, values: {db: {password: %q}}}", version, password)
}

// InstallRelease makes a HelmRelease of the chart podinfo, and has its installation succeed.
func InstallRelease(ctx context.Context, c *kubetest.Cluster, namespace, name, version string) (*Release, error) {
	o, err := HelmReleases.Create(ctx, c, namespace, name, releaseSpec(version, ""))
	if err != nil {
		return nil, err
	}
	r := &Release{Object: o, version: version, generation: 1}
	return r, r.Succeed(ctx)
}

// Change edits the specification, which the controller has yet to see.
func (r *Release) Change(ctx context.Context, version, password string) error {
	r.version = version
	r.generation++
	return r.Patch(ctx, releaseSpec(version, password))
}

// Begin starts the upgrade. status.observedGeneration stays behind until it ends.
func (r *Release) Begin(ctx context.Context) error {
	const running = "Running 'upgrade' action with timeout of 5m0s"
	return r.report(ctx, false, r.condition("Reconciling", "True", "Progressing", running), r.condition("Ready", "Unknown", "Progressing", running))
}

// Fail has an attempt fail, and with last the controller gives up.
func (r *Release) Fail(ctx context.Context, why string, last bool) error {
	message := fmt.Sprintf("Helm upgrade failed for release %s/%s with chart podinfo@%s: %s", r.Namespace, r.Name, r.version, why)
	outlook := r.condition("Reconciling", "True", "ProgressingWithRetry", message)
	if last {
		outlook = r.condition("Stalled", "True", "RetriesExceeded", "Failed to upgrade after 2 attempt(s)")
	}
	return r.report(ctx, last, outlook, r.condition("Ready", "False", "UpgradeFailed", message), r.condition("Released", "False", "UpgradeFailed", message))
}

// Succeed ends the upgrade.
func (r *Release) Succeed(ctx context.Context) error {
	const message = "Helm upgrade succeeded"
	return r.report(ctx, true, r.condition("Ready", "True", "UpgradeSucceeded", message), r.condition("Released", "True", "UpgradeSucceeded", message))
}

func (r *Release) condition(name, status, reason, message string) Fields {
	return Fields{"type": name, "status": status, "reason": reason, "message": message, "observedGeneration": r.generation, "lastTransitionTime": stamp(time.Now())}
}

func (r *Release) report(ctx context.Context, ended bool, conditions ...Fields) error {
	status := Fields{"conditions": conditions, "lastAttemptedRevision": r.version, "lastAttemptedGeneration": r.generation}
	if ended {
		status["observedGeneration"] = r.generation
	}
	return r.SetStatus(ctx, status)
}
