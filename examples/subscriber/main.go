// Command subscriber prints each state change of every rollout. It keeps its place
// on the server under a name, so it misses nothing while it is stopped.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/rollout"
)

func main() {
	url := flag.String("url", nats.DefaultURL, "rollcall's NATS server")
	name := flag.String("name", "example", "the name under which to keep this subscriber's place")
	var filter rollout.Filter
	flag.StringVar(&filter.Cluster, "cluster", "", "follow only this cluster")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := follow(ctx, *url, *name, filter, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func follow(ctx context.Context, url, name string, filter rollout.Filter, out io.Writer) error {
	conn, err := nats.Connect(url, nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	consumer, err := js.CreateOrUpdateConsumer(ctx, rollout.Stream, jetstream.ConsumerConfig{
		Durable:       name,
		FilterSubject: filter.Subject(),
		MaxAckPending: 1, // keeps the order when a message has to be delivered again
	})
	if err != nil {
		return err
	}
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		if err := handle(msg, out); err != nil {
			log.Print(err)
		}
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, consuming.Drain)
	<-consuming.Closed()
	if ctx.Err() == nil {
		return fmt.Errorf("the consumer %s is gone; start again to make a new one", name)
	}
	return conn.Flush()
}

// handle acknowledges only after its work is done. If it fails, the message comes again.
func handle(msg jetstream.Msg, out io.Writer) error {
	event, err := rollout.ParseEvent(msg.Data())
	if err != nil {
		return msg.TermWithReason(err.Error())
	}
	r := event.Data
	if _, err := fmt.Fprintf(out, "%q revision %s: %s\n", r.Workload, r.Revision, r.State); err != nil {
		return err
	}
	return msg.Ack()
}
