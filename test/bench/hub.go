package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// measureHub gives each of 20 agents two of the fleet's namespaces as its cluster.
func measureHub(t *trial) error {
	const half, quiet = 10, 4 * time.Second
	broker, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.dir, NoSigs: true})
	if err != nil {
		return err
	}
	broker.Start()
	t.atEnd(broker.Shutdown)
	if !broker.ReadyForConnections(time.Minute) {
		return errors.New("the NATS server did not start")
	}
	external := fmt.Sprintf("nats: {url: %q}", broker.ClientURL())
	hub, err := t.serve(external)
	if err != nil {
		return err
	}

	// Each is read with no agents, with half of them and with all.
	var memory [3]size
	var rate [3]float64
	for step := range 3 {
		for i := max(step-1, 0) * half; i < step*half; i++ {
			agent, err := t.install(external, "agent: true", watching(fmt.Sprint("cluster-", i), t.fleet, namespaceOf(2*i), namespaceOf(2*i+1)))
			if err != nil {
				return err
			}
			if err := agent.start(); err != nil {
				return err
			}
		}
		t.sleep(time.Second)
		before, beforeErr := broker.Varz(nil)
		t.sleep(quiet)
		after, afterErr := broker.Varz(nil)
		u, err := usageOf(hub.Process)
		if err := errors.Join(beforeErr, afterErr, err); err != nil {
			return err
		}
		memory[step], rate[step] = u.resident, float64(after.InMsgs-before.InMsgs)/quiet.Seconds()
	}
	t.table.add(row{
		"Hub memory with 0, 10, 20 clusters of 200", fmt.Sprintf("%s, %s, %s", memory[0], memory[1], memory[2]), "",
		"linear", memory[2]-memory[1] <= linear*(memory[1]-memory[0]),
	})
	t.table.add(row{
		"Idle NATS messages a second, likewise", fmt.Sprintf("%.0f, %.0f, %.0f", rate[0], rate[1], rate[2]), "",
		"linear", rate[2]-rate[1] <= linear*(rate[1]-rate[0]),
	})
	return nil
}
