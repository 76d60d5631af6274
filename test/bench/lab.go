package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
	"github.com/rollcall/rollcall/test/tools"
)

const (
	module = "github.com/rollcall/rollcall"
	// settling is how long a process is left alone before its memory is read.
	settling = 20 * time.Second
)

// lab is what the measures share.
type lab struct {
	dir, rollcall, informer string
	table                   table
	specimens               map[string]specimen
	// fleet is the cluster of 5,000 Deployments, while a measure needs it.
	fleet *kubetest.Cluster
}

func openLab(ctx context.Context, binary string) (l *lab, err error) {
	l = &lab{rollcall: binary}
	if l.dir, err = os.MkdirTemp("", "rollcall-bench-"); err != nil {
		return nil, err
	}
	if l.informer, err = l.build(ctx, "test/bench/informer"); err == nil && binary == "" {
		l.rollcall, err = l.build(ctx, "cmd/rollcall")
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *lab) build(ctx context.Context, path string) (string, error) {
	binary := filepath.Join(l.dir, filepath.Base(path))
	cmd := exec.CommandContext(ctx, "go", "build", "-o", binary, module+"/"+path)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := tools.Output(cmd)
	return binary, err
}

func (l *lab) close() {
	l.stopFleet()
	_ = os.RemoveAll(l.dir) // It is a temporary folder.
}

func (l *lab) stopFleet() {
	if l.fleet != nil {
		_ = l.fleet.Stop() // It fails only to remove a temporary folder.
		l.fleet = nil
	}
}

func (l *lab) take(ctx context.Context, m measure) (err error) {
	if !m.onFleet {
		l.stopFleet()
	} else if l.fleet == nil {
		if l.fleet, err = l.startCluster(ctx, true, fleet); err != nil {
			return err
		}
	}
	return l.try(ctx, m.run)
}

// trial is a stretch of a measure, at whose end all that it started is stopped.
type trial struct {
	*lab
	ctx      context.Context
	cleanups []func()
}

func (l *lab) try(ctx context.Context, run func(*trial) error) error {
	ctx, cancel := context.WithTimeout(ctx, 8*time.Minute)
	t := &trial{lab: l, ctx: ctx}
	defer func() {
		cancel()
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
	return run(t)
}

func (t *trial) atEnd(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) sleep(d time.Duration) { loop.Sleep(t.ctx, d) }

// until returns when done first held, to within a few milliseconds.
func (t *trial) until(p *tools.Process, done func() bool) (time.Time, error) {
	for !done() {
		select {
		case <-p.Exited():
			return time.Time{}, fmt.Errorf("the process ended:\n%s", p.LogTail())
		case <-t.ctx.Done():
			return time.Time{}, fmt.Errorf("%w:\n%s", t.ctx.Err(), p.LogTail())
		case <-time.After(10 * time.Millisecond):
		}
	}
	return time.Now(), nil
}

func (t *trial) slack(options slackstub.Options) (rig.Slack, error) {
	slack, err := rig.StartSlack(options)
	if err == nil {
		t.atEnd(slack.Close)
	}
	return slack, err
}

// subject is a rollcall that is being measured.
type subject struct {
	*rig.Rollcall
	trial *trial
	slack rig.Slack
	// readyIn is how long its latest start took.
	readyIn time.Duration
}

// install configures a rollcall with default settings, but for the sections.
func (t *trial) install(sections ...string) (*subject, error) {
	dir, err := os.MkdirTemp(t.dir, "")
	if err != nil {
		return nil, err
	}
	s := &subject{trial: t}
	if s.Rollcall, err = rig.New(t.rollcall, dir); err != nil {
		return nil, err
	}
	t.atEnd(func() {
		if s.Process != nil {
			s.Kill()
		}
	})
	return s, s.Configure(sections...)
}

// serve starts a rollcall with a Slack of its own, under Slack's published limits.
func (t *trial) serve(sections ...string) (*subject, error) {
	options := slackstub.Options{}
	for i := range teams {
		options.Channels = append(options.Channels, slackstub.Channel{ID: teamChannel(i), Name: fmt.Sprint("team-", i)})
	}
	slack, err := t.slack(options)
	if err != nil {
		return nil, err
	}
	s, err := t.install(append(sections, slack.Section())...)
	if err != nil {
		return nil, err
	}
	s.slack, s.Env = slack, append(s.Env, slack.SocketEnv()...)
	return s, s.start()
}

func (s *subject) start() error {
	began := time.Now()
	if err := s.Launch(); err != nil {
		return err
	}
	ready, err := s.trial.until(s.Process, func() bool {
		_, err := s.Get(s.trial.ctx, "/readyz")
		return err == nil
	})
	s.readyIn = ready.Sub(began)
	return err
}

func (s *subject) restart() error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.start()
}

// settled leaves the process alone for a while, and then reads its usage.
func (s *subject) settled() (usage, error) {
	s.trial.sleep(settling)
	return usageOf(s.Process)
}

// watching is the configuration's section for one Kubernetes cluster.
func watching(name string, c *kubetest.Cluster, namespaces ...string) string {
	return fmt.Sprintf("clusters: [{name: %s, kubernetes: {kubeconfig: %q, namespaces: [%s]}}]", name, c.Kubeconfig, strings.Join(namespaces, ", "))
}

// stock is a running baseline informer.
type stock struct {
	*tools.Process
	slack    rig.Slack
	syncedIn time.Duration
}

// startStock returns once the baseline has synced. Its Slack has no rate limits, since it keeps to none.
func (t *trial) startStock(c *kubetest.Cluster, flags ...string) (*stock, error) {
	slack, err := t.slack(slackstub.Options{NoRateLimits: true})
	if err != nil {
		return nil, err
	}
	output, err := os.CreateTemp(t.dir, "")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(t.informer, append(flags, "-kubeconfig", c.Kubeconfig, "-slack", slack.APIURL(), "-channel", rig.Channel)...)
	cmd.Env = slack.SocketEnv()
	began := time.Now()
	p, err := tools.Start(cmd, output.Name())
	if err = errors.Join(err, output.Close()); err != nil {
		return nil, err
	}
	t.atEnd(p.Kill)
	synced, err := t.until(p, func() bool { return strings.Contains(p.LogTail(), "synced") })
	return &stock{p, slack, synced.Sub(began)}, err
}

// pair is rollcall and the stock informer on one cluster.
type pair struct {
	ours   *subject
	theirs *stock
}

// startPair starts one after the other, so that neither slows the other's start.
func (t *trial) startPair(c *kubetest.Cluster, stockFlags ...string) (p pair, err error) {
	if p.theirs, err = t.startStock(c, stockFlags...); err == nil {
		p.ours, err = t.serve(watching("prod", c))
	}
	return p, err
}

// usageAfter waits, and then reads the usage of both.
func (p pair) usageAfter(d time.Duration) (ours, theirs usage, err error) {
	p.ours.trial.sleep(d)
	ours, oursErr := usageOf(p.ours.Process)
	theirs, theirsErr := usageOf(p.theirs.Process)
	return ours, theirs, errors.Join(oursErr, theirsErr)
}
