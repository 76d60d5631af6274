package checkup

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

func checkCluster(ctx context.Context, cfg *config.Config, c config.Cluster) []Finding {
	subject := "cluster " + c.Name
	platform, err := c.Settings.Open(watchers.Options{Cluster: c.Name, Path: cfg.Path, Log: quiet})
	var workloads int
	if err == nil {
		workloads, err = glance(ctx, platform)
	}
	findings := []Finding{found(subject, c.Platform+", with "+story.Count(workloads, "workload")+" in view", err)}
	checker, checks := platform.(watchers.Checker)
	if err != nil || !checks {
		return findings
	}
	rights, err := checker.Rights(ctx)
	if err != nil {
		return append(findings, found(subject+", rights", "", err))
	}
	for _, right := range rights {
		f := Finding{Subject: subject + ", rights to " + string(right.Purpose), Text: "granted"}
		if right.Of != "" {
			f.Subject += " (" + right.Of + ")"
		}
		switch needed := needs(cfg, right.Purpose); {
		case right.Purpose == watchers.ToAct && c.ReadOnly:
			continue
		case right.Lack != "" && right.Optional:
			f.Text, f.Grade = right.Lack, Note
		case right.Lack != "" && needed:
			f.Text, f.Grade = right.Lack, Fault
		case right.Lack != "":
			f.Text, f.Grade = "no rule here uses them, and "+right.Lack, Note
		case right.Untried != "":
			f.Text, f.Grade = "none found missing, but "+right.Untried+" cannot be tried without being used", Note
		}
		findings = append(findings, f)
	}
	return findings
}

// needs reports whether the configuration puts a purpose to use.
func needs(cfg *config.Config, purpose watchers.Purpose) bool {
	allows := func(wanted func(config.Right) bool) bool {
		return slices.ContainsFunc(cfg.Access, func(rule config.Rule) bool { return slices.ContainsFunc(rule.Allow, wanted) })
	}
	switch purpose {
	case watchers.ToAct:
		return len(cfg.AutoRollback) > 0 || allows(func(r config.Right) bool { return slices.Contains(watchers.Verbs(), watchers.Verb(r)) })
	case watchers.ToShowLogs:
		return allows(func(r config.Right) bool { return r == config.Logs })
	}
	return true
}

// glance watches until the platform first says whether it can see, and counts what it listed.
func glance(ctx context.Context, platform watchers.Platform) (workloads int, err error) {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &glancer{sight: make(chan error, 1)}
	watching.Go(func() { platform.Watch(ctx, s) })
	select {
	case err = <-s.sight:
	case <-ctx.Done():
		err = errors.New("it gave no answer in " + story.Span(patience) + ": check its address and the network")
	}
	return int(s.listed.Load()), err
}

type glancer struct {
	listed atomic.Int64
	sight  chan error
}

func (g *glancer) Listed(_ watchers.Scope, workloads []rollout.Workload) {
	g.listed.Add(int64(len(workloads)))
}

func (*glancer) Changed(rollout.Workload) {}

func (g *glancer) Sight(err error) {
	select {
	case g.sight <- err:
	default:
	}
}
