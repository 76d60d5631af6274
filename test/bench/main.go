// Command bench measures the real rollcall binary on real servers, beside
// baselines in the same run, and prints one table. It needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// measure adds some rows to the table. What it starts is stopped when it returns.
type measure struct {
	name string
	run  func(*trial) error
	// onFleet marks those that share the cluster of 5,000 Deployments. Each leaves it fit for the next.
	onFleet bool
}

var measures = []measure{
	{"memory", measureMemory, true},
	{"commands", measureCommands, true},
	{"hub", measureHub, true},
	{"wait", measureWait, true},
	{"latency", measureLatency, true},
	{"storm", measureStorm, false},
	{"shapes", measureShapes, false},
	{"scale", measureScale, false},
	{"nomad", measureNomad, false},
}

func main() {
	log.SetFlags(log.Ltime)
	klog.SetLogger(logr.Discard())
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var names []string
	for _, m := range measures {
		names = append(names, m.name)
	}
	only := flag.String("only", strings.Join(names, ","), "the measures to take")
	binary := flag.String("binary", "", "a rollcall to measure, in place of one built from this checkout")
	flag.Parse()
	wanted := strings.Split(*only, ",")
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no measure %q: choose from %s", name, strings.Join(names, ", "))
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := openLab(ctx, *binary)
	if err != nil {
		return err
	}
	defer l.close()
	began, loadBefore := time.Now(), load()
	var failures error
	for _, m := range measures {
		if !slices.Contains(wanted, m.name) || ctx.Err() != nil {
			continue
		}
		log.Printf("%s (load %s)", m.name, load())
		if err := l.take(ctx, m); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", m.name, err))
			log.Printf("%s failed: %v", m.name, err)
		}
	}
	fmt.Printf("%s\n%s. The run took %s; the load average before it was %s.\n", l.table, machine(), time.Since(began).Round(time.Second), loadBefore)
	return failures
}
