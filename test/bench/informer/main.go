// Command informer is the benchmark's baseline: a stock client-go informer on
// Deployments that posts each change to Slack. It prints a line once it has synced.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/slack-go/slack"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	kubeconfig := flag.String("kubeconfig", "", "the cluster to watch")
	apiURL := flag.String("slack", "", "the Slack stand-in's API")
	channel := flag.String("channel", "", "where to post")
	allKinds := flag.Bool("all-kinds", false, "also cache StatefulSets and DaemonSets")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	chat := slack.New(os.Getenv("SLACK_BOT_TOKEN"), slack.OptionAPIURL(*apiURL))
	factory := informers.NewSharedInformerFactory(client, 0)
	if *allKinds {
		factory.Apps().V1().StatefulSets().Informer()
		factory.Apps().V1().DaemonSets().Informer()
	}
	_, err = factory.Apps().V1().Deployments().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, object any) {
		d := object.(*appsv1.Deployment)
		text := fmt.Sprintf("%s changed: revision %s", d.Name, d.Annotations["deployment.kubernetes.io/revision"])
		if _, _, err := chat.PostMessageContext(ctx, *channel, slack.MsgOptionText(text, false)); err != nil {
			log.Print(err)
		}
	}})
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	fmt.Println("synced")
	<-ctx.Done()
	return nil
}
