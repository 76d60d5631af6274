package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/test/rig"
)

const (
	queryTarget = 50 * time.Millisecond
	mayAct      = "access: [{users: [" + rig.OnCall + "], allow: [rollback, promote, pause, resume, restart, abort, freeze, logs, audit]}]"
)

// front is a way to give commands. run confirms any preview, and returns the last answer.
type front struct {
	name string
	run  func(line string) (answer string, err error)
}

func (s *subject) fronts() []front {
	ctx := s.trial.ctx
	return []front{
		{"Slack", func(line string) (string, error) {
			m, err := s.slack.Ask(ctx, rig.OnCall, line)
			if _, asks := m.Button("Confirm"); asks {
				m, err = s.slack.Press(ctx, rig.OnCall, m, "Confirm")
			}
			return m.Visible(), err
		}},
		{"CLI", func(line string) (string, error) {
			cmd := s.Command(ctx, strings.Fields(line)...)
			cmd.Stdin = strings.NewReader("yes\n")
			answer, _ := cmd.CombinedOutput() // A refusal is an answer too, and its text is checked.
			return string(answer), nil
		}},
	}
}

// time runs a command, whose answer must hold the expected text.
func (f front) time(line, expected string) (time.Duration, error) {
	began := time.Now()
	answer, err := f.run(line)
	if err == nil && !strings.Contains(strings.ToLower(answer), expected) {
		err = fmt.Errorf("%s: the answer to %q lacks %q:\n%s", f.name, line, expected, answer)
	}
	return time.Since(began), err
}

func measureCommands(t *trial) error {
	small, err := t.serve(watching("prod", t.fleet, fleet.namespace(0)), mayAct)
	if err != nil {
		return err
	}
	if err := t.otherCommands(small, "100 workloads", 2000); err != nil {
		return err
	}
	small.Kill()

	s, err := t.serve(watching("prod", t.fleet), mayAct)
	if err != nil {
		return err
	}
	if err := s.restart(); err != nil {
		return err
	}
	before, err := s.settled()
	if err != nil {
		return err
	}
	if err := s.Stop(); err != nil {
		return err
	}
	if err := recordHistory(t.ctx, s, 100_000/fleet.copies); err != nil {
		return err
	}
	// Written within a minute, the history would all be in JetStream's window for duplicates, which is in memory.
	t.sleep(2 * time.Minute)
	if err := s.start(); err != nil {
		return err
	}
	after, err := s.settled()
	if err != nil {
		return err
	}
	t.table.add(row{
		"Memory with 100,000 recorded rollouts", after.resident.String(), before.resident.String() + " with none",
		"no growth: ≤ +5%", after.resident <= 1.05*before.resident,
	})
	t.table.add(row{measure: "Ready after a restart with them", value: seconds(s.readyIn)})
	rows, err := t.queries(s)
	if err != nil {
		return err
	}
	for _, r := range rows {
		t.table.add(r)
	}
	if after, err = usageOf(s.Process); err != nil {
		return err
	}
	t.table.add(row{"Peak, restart and those queries", after.peak.String(), "", "≤ " + peakTarget.String(), after.peak <= peakTarget})
	if err := t.otherCommands(s, "5,000 workloads", 3000); err != nil {
		return err
	}
	s.Env = append(s.Env, "GOMEMLIMIT=166MiB")
	if err := s.restart(); err != nil {
		return err
	}
	if _, err := t.queries(s); err != nil {
		return err
	}
	after, err = usageOf(s.Process)
	t.table.add(row{"That peak, with the soft limit that a 256 MiB container sets", after.peak.String(), "", "< 256 MiB", after.peak < 256*mib})
	return err
}

func (t *trial) queries(s *subject) (rows []row, err error) {
	const rounds = 100
	if err := s.slack.WaitForSocket(t.ctx); err != nil {
		return nil, err
	}
	for _, f := range s.fronts() {
		for _, name := range []string{"list", "status", "history"} {
			var took samples
			for round := range rounds {
				i := round * 47 % fleet.copies
				line, expected := name+" "+fleet.name(i), map[string]string{"status": fleet.name(i), "history": "-hold"}[name]
				if name == "list" {
					line, expected = name, "succeeded"
				}
				d, err := f.time(line, expected)
				if err != nil {
					return nil, err
				}
				took = append(took, d)
			}
			rows = append(rows, row{fmt.Sprintf("`%s`, %s, %d times", name, f.name, rounds), took.String(), "", "p99 < 50 ms", took.percentile(99) < queryTarget})
		}
	}
	return rows, nil
}

// otherCommands times each once through each front, on workloads from first on, and reports the slowest.
// An action's time covers its preview and its confirmation.
func (t *trial) otherCommands(s *subject, scale string, first int) error {
	type timing struct {
		line string
		took time.Duration
	}
	if err := s.slack.WaitForSocket(t.ctx); err != nil {
		return err
	}
	for n, f := range s.fronts() {
		i := first + n*fleet.namespaces
		name, namespace := fleet.name(i), fleet.namespace(i)
		if err := fleet.setImage(t.ctx, t.fleet, i, "registry.example.com/shop/app:v2-crash"); err != nil {
			return err
		}
		if result := s.Run(t.ctx, "wait", name, "--fail-fast"); result.Status != 1 {
			return fmt.Errorf("%s did not begin to fail: %s", name, result)
		}
		lines := [][2]string{
			{"help", "rollback"}, {"list --all", "workloads"}, {"status " + name + " --verbose", name}, {"status no-such-thing", "no-such-thing"},
			{"diff " + name, "v2-crash"}, {"logs " + name, name}, {"pause " + name, "paused"}, {"resume " + name, "resumed"},
			{"promote " + name, ""}, {"abort " + name, ""}, {"rollback " + name, name}, {"restart " + fleet.name(i+2*fleet.namespaces), "restart"},
			{"freeze prod/" + namespace + " --for 1h sale", namespace}, {"unfreeze prod/" + namespace, namespace}, {"audit", "pause"},
			{"stats", "deployment"},
		}
		var timings []timing
		for _, line := range lines {
			took, err := f.time(line[0], line[1])
			if err != nil {
				return err
			}
			timings = append(timings, timing{strings.Fields(line[0])[0], took})
			t.sleep(50 * time.Millisecond) // The controllers act on one before the next.
		}
		slices.SortFunc(timings, func(a, b timing) int { return cmp.Compare(b.took, a.took) })
		t.table.add(row{
			measure: fmt.Sprintf("%d other commands, %s, %s", len(timings), f.name, scale),
			value:   fmt.Sprintf("median %s, slowest `%s` %s", ms(timings[len(timings)/2].took), timings[0].line, ms(timings[0].took)),
		})
	}
	return nil
}
