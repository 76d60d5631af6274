// Package kubernetes follows the rollouts of Deployments, StatefulSets and
// DaemonSets, and acts on them. It also hosts kinds of custom resource, each of
// which is a folder below it.
//
// Each workload is cached as a small summary. Its revisions are read when its
// template changes, and the pods and events of its namespace are watched only
// while it rolls out or is on probation. A pure judge turns these into verdicts.
package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
	"github.com/rollcall/rollcall/watchers/kubernetes/generic"
)

const platformName = "kubernetes"

// Driver wires Kubernetes into rollcall, with the custom kinds that need no configuration.
func Driver(builtIn ...*custom.Kind) watchers.Driver {
	newSettings := func() watchers.Settings { return &Settings{builtIn: builtIn} }
	words := kindWords()
	for _, k := range builtIn {
		maps.Copy(words, k.Words())
	}
	return watchers.Driver{
		Name: platformName, Kinds: words, NewSettings: newSettings,
		Discover: func() (string, watchers.Settings) { return discover(newSettings()) },
	}
}

// Settings says how to reach one cluster. With none, the usual kubeconfig rules
// apply, and then the service account of the pod that rollcall runs in.
type Settings struct {
	// Kubeconfig is the path of a kubeconfig file. The default is $KUBECONFIG, then ~/.kube/config.
	Kubeconfig string `yaml:"kubeconfig"`
	// Context is the kubeconfig context to use. The default is the current one.
	Context string `yaml:"context"`
	// Namespaces are the ones to follow. The default is all.
	Namespaces []string `yaml:"namespaces"`
	// Resources are further kinds of custom resource to follow.
	Resources []generic.Settings `yaml:"resources"`

	builtIn []*custom.Kind
}

func discover(defaults watchers.Settings) (string, watchers.Settings) {
	raw, err := loader("", "").RawConfig()
	switch {
	case raw.CurrentContext != "":
		// Targets are separated by slashes, and a context named by an ARN holds one.
		return path.Base(raw.CurrentContext), defaults
	case err != nil, os.Getenv("KUBERNETES_SERVICE_HOST") != "":
		// Open explains a kubeconfig that cannot be read.
		return "default", defaults
	}
	return "", nil
}

func loader(kubeconfig, context string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // They write to the home directory.
	rules.WarnIfAllMissing = false
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})
}

// Open reads the kubeconfig, and dials nothing.
func (s *Settings) Open(opts watchers.Options) (watchers.Platform, error) {
	for _, namespace := range s.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return nil, fmt.Errorf("%q is not the name of a namespace: list exact names under namespaces, or leave it out to follow all", namespace)
		}
	}
	guests, err := s.guests()
	if err != nil {
		return nil, err
	}
	logger := libraryLogger(opts.Log)
	file := s.Kubeconfig
	if file != "" {
		file = opts.Path(file)
	}
	source := loader(file, s.Context)
	raw, err := source.RawConfig()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("kubeconfig %s does not exist: correct the path, or leave it out to use $KUBECONFIG or ~/.kube/config", file)
	case err != nil:
		return nil, fmt.Errorf("cannot read the kubeconfig (%s): check it with kubectl config view", oneLine(err))
	}
	if name := cmp.Or(s.Context, raw.CurrentContext); name != "" && raw.Contexts[name] == nil {
		known := strings.Join(slices.Sorted(maps.Keys(raw.Contexts)), ", ")
		return nil, fmt.Errorf("the kubeconfig has no context %q: set context to one that it has (%s)", name, cmp.Or(known, "none"))
	}
	config, err := source.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no kubeconfig with a current context, and this is not a pod: set kubeconfig and context, or $KUBECONFIG")
	}
	var server *api
	if err == nil {
		server, err = newAPI(config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig (%s): check it with kubectl config view", oneLine(err))
	}
	home, _, _ := source.Namespace() // It fails only where ClientConfig does.

	namespaces := slices.Compact(slices.Sorted(slices.Values(s.Namespaces)))
	if opts.Namespace != "" && (len(namespaces) == 0 || slices.Contains(namespaces, opts.Namespace)) {
		namespaces = []string{opts.Namespace}
	}
	return &platform{api: server, cluster: opts.Cluster, namespaces: namespaces, home: home, guests: guests, log: opts.Log, libraryLog: logger}, nil
}

func oneLine(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }
