package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/tools"
)

func watchingNomad(address string) string {
	return fmt.Sprintf("clusters: [{name: edge, nomad: {address: %q}}]", address)
}

func measureNomad(t *trial) error {
	agent, err := nomadtest.Start(t.ctx, nomadtest.Options{})
	if err != nil {
		return err
	}
	t.atEnd(func() { _ = agent.Stop() }) // It fails only to remove a temporary folder.
	if err := t.try(t.ctx, func(t *trial) error { return t.nomadLatency(agent) }); err != nil {
		return err
	}
	return t.nomadScale(agent)
}

func (t *trial) nomadLatency(agent *nomadtest.Agent) error {
	const rounds = 5
	binary, err := tools.Binary(t.ctx, "nomad")
	if err != nil {
		return err
	}
	s, err := t.serve(watchingNomad(agent.Address))
	if err != nil {
		return err
	}
	var ends, causes race
	for i := range rounds {
		job := nomadtest.Service(api.DefaultNamespace, nameOf("web", i), 1, nomadtest.Healthy("v1"))
		if err := agent.Run(t.ctx, job); err != nil {
			return err
		}
		deployment, err := agent.WaitDeployment(t.ctx, job, api.DeploymentStatusRunning)
		if err != nil {
			return err
		}
		theirs := exec.CommandContext(t.ctx, binary, "deployment", "status", "-monitor", deployment.ID)
		theirs.Env = append(agent.Env(), "HOME="+t.dir, "CHECKPOINT_DISABLE=1")
		if err := raceToExit(&ends, s.Command(t.ctx, "wait", *job.ID), theirs, func() {}); err != nil {
			return err
		}
	}
	t.table.add(ends.row("Nomad: deployment runs → `wait` exits", "`-monitor`", 50, 0))
	t.sleep(3 * time.Second) // The channel's allowance of posts recovers.
	for i := range rounds {
		if err := t.nomadCrash(agent, s, nameOf("crash", i), &causes); err != nil {
			return err
		}
	}
	t.table.add(causes.row("Nomad: task exits → cause in Slack", "event stream", 50, 20*time.Millisecond))
	return nil
}

func (t *trial) nomadCrash(agent *nomadtest.Agent, s *subject, id string, causes *race) error {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	stream, err := agent.Client.EventStream().Stream(ctx, map[api.Topic][]string{api.TopicAllocation: {id}}, 0, nil)
	if err != nil {
		return err
	}
	began := time.Now()
	// It runs for long enough that the cause does not queue behind the thread's first post.
	if err := agent.Run(ctx, nomadtest.Service(api.DefaultNamespace, id, 1, "sleep 0.6; "+nomadtest.Crashing("v1"))); err != nil {
		return err
	}
	for events := range stream {
		if theirs := time.Now(); slices.ContainsFunc(events.Events, hasExited) {
			ours, err := shownAt(ctx, s.slack, rig.Channel, id, "code 1")
			causes.add(began, ours, theirs)
			t.sleep(1500 * time.Millisecond)
			return err
		}
	}
	return fmt.Errorf("no task of %s exited", id)
}

func hasExited(event api.Event) bool {
	allocation, err := event.Allocation()
	if err != nil || allocation == nil || allocation.TaskStates[nomadtest.Task] == nil {
		return false
	}
	return slices.ContainsFunc(allocation.TaskStates[nomadtest.Task].Events, func(e *api.TaskEvent) bool { return e.Type == api.TaskTerminated })
}

// nomadScale uses jobs with a count of 0, since one machine cannot run thousands of tasks.
func (t *trial) nomadScale(agent *nomadtest.Agent) error {
	address, err := url.Parse(agent.Address)
	if err != nil {
		return err
	}
	var requests atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	counter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		proxy.ServeHTTP(w, r)
	}))
	t.atEnd(counter.Close)

	// Each is read with 1,000 jobs and with 2,000.
	var memory [2]size
	var first, idle, restart [2]int64
	for step := range 2 {
		var jobs errgroup.Group
		jobs.SetLimit(8)
		for i := range 1000 {
			jobs.Go(func() error {
				return agent.Run(t.ctx, nomadtest.Service(api.DefaultNamespace, nameOf("job", 1000*step+i), 0, nomadtest.Healthy("v1")))
			})
		}
		if err := jobs.Wait(); err != nil {
			return err
		}
		requests.Store(0)
		s, err := t.serve(watchingNomad(counter.URL))
		if err != nil {
			return err
		}
		t.sleep(2 * time.Second)
		first[step] = requests.Swap(0)
		u, err := s.settled()
		if err != nil {
			return err
		}
		memory[step], idle[step] = u.resident, requests.Swap(0)
		if err := s.restart(); err != nil {
			return err
		}
		restart[step] = requests.Load()
		s.Kill()
	}
	t.table.add(row{"Nomad: memory with 2,000 jobs", memory[1].String(), memory[0].String() + " with 1,000", "≤ 82 MiB", memory[1] <= memoryTarget})
	t.table.add(row{
		"Nomad: requests at first start, and at a restart", fmt.Sprintf("%d, %d", first[1], restart[1]), fmt.Sprintf("%d, %d with 1,000", first[0], restart[0]),
		"linear", float64(first[1]) <= 2*linear*float64(first[0]) && float64(restart[1]) <= 2*linear*float64(restart[0]),
	})
	t.table.add(row{
		fmt.Sprintf("Nomad: requests in %.0f idle seconds", settling.Seconds()), fmt.Sprint(idle[1]), fmt.Sprintf("%d with 1,000", idle[0]),
		"none for each job", idle[1] < 100,
	})
	return nil
}
