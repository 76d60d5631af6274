// Package nomad follows the service and system jobs of one Nomad region, and
// acts on them.
//
// The event stream says which job to look at (watch.go), Observe reads it into a
// snapshot (observe.go), and a pure judge finds the rollouts in that (judge.go).
package nomad

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"regexp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	platformName = "nomad"
	kindJob      = "job"
	unit         = "allocation"
)

// Driver wires Nomad into rollcall.
var Driver = watchers.Driver{
	Name:        platformName,
	Kinds:       map[string]string{kindJob: kindJob, "jobs": kindJob},
	NewSettings: func() watchers.Settings { return &Settings{} },
	Discover: func() (string, watchers.Settings) {
		if os.Getenv("NOMAD_ADDR") == "" {
			return "", nil
		}
		return cmp.Or(os.Getenv("NOMAD_REGION"), platformName), &Settings{}
	},
}

// Settings is the nomad section of a cluster's configuration.
type Settings struct {
	// Address is the URL of a Nomad agent. The default is NOMAD_ADDR, or else http://127.0.0.1:4646.
	Address string `yaml:"address"`
	// Region is the region to follow; each region is a cluster of its own. The
	// default is NOMAD_REGION, or else the agent's own.
	Region string `yaml:"region"`
	// Namespaces are the namespaces to follow. The default is all that the token may read.
	Namespaces []string `yaml:"namespaces"`
	// TokenFile holds the ACL token, and is read again on every reconnect. The default token is NOMAD_TOKEN.
	TokenFile string `yaml:"token_file"`
	// CAFile holds the authority that signed the agent's certificate. The default is NOMAD_CACERT.
	CAFile string `yaml:"ca_file"`
	// CertFile holds the client certificate for mutual TLS. The default is NOMAD_CLIENT_CERT.
	CertFile string `yaml:"cert_file"`
	// KeyFile holds the key of the client certificate. The default is NOMAD_CLIENT_KEY.
	KeyFile string `yaml:"key_file"`
	// TLSServerName is the name expected in the agent's certificate, such as
	// server.global.nomad. The default is NOMAD_TLS_SERVER_NAME, or else the host of Address.
	TLSServerName string `yaml:"tls_server_name"`
	// Labels are the job meta keys that are published as labels. Other values stay
	// hidden, since meta becomes environment variables. The default is team, owner,
	// app, env, tier and service.
	Labels []string `yaml:"labels"`
}

var (
	defaultLabels = []string{"team", "owner", "app", "env", "tier", "service"}
	namespaceName = regexp.MustCompile(`^[a-zA-Z0-9-]{1,128}$`)
)

// platform is one region of one Nomad cluster.
type platform struct {
	*client
	cluster string
	// namespaces is empty for all that the token may read.
	namespaces []string
	labelKeys  []string
	log        *slog.Logger
	pace       pace
	jobs       cache
	relist     chan struct{}
}

var _ interface {
	watchers.Platform
	watchers.Actor
	watchers.Inspector
} = (*platform)(nil)

// Open implements watchers.Settings.
func (s *Settings) Open(options watchers.Options) (watchers.Platform, error) {
	namespaces, err := s.followed(options.Namespace)
	if err != nil {
		return nil, err
	}
	path := func(configured string) string {
		if configured == "" || options.Path == nil {
			return configured
		}
		return options.Path(configured)
	}
	config := api.DefaultConfig()
	config.Namespace = ""
	config.Address = cmp.Or(s.Address, config.Address)
	config.Region = cmp.Or(s.Region, config.Region)
	tls := config.TLSConfig
	tls.CACert = cmp.Or(path(s.CAFile), tls.CACert)
	tls.ClientCert = cmp.Or(path(s.CertFile), tls.ClientCert)
	tls.ClientKey = cmp.Or(path(s.KeyFile), tls.ClientKey)
	tls.TLSServerName = cmp.Or(s.TLSServerName, tls.TLSServerName)

	address, err := url.Parse(config.Address)
	if err != nil || address.Scheme != "unix" && (address.Host == "" || address.Scheme != "http" && address.Scheme != "https") {
		return nil, errors.New("the Nomad address is not a URL: set address or NOMAD_ADDR to one such as https://nomad.example.com:4646")
	}
	c, err := newClient(*config, address, path(s.TokenFile))
	if err != nil {
		return nil, err
	}
	p := &platform{
		client: c, cluster: options.Cluster, namespaces: namespaces, labelKeys: s.Labels,
		log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)), pace: defaultPace, relist: make(chan struct{}, 1),
	}
	if s.Labels == nil {
		p.labelKeys = defaultLabels
	}
	return p, nil
}

// followed returns the configured namespaces, narrowed to only if that is among them.
func (s *Settings) followed(only string) ([]string, error) {
	namespaces := slices.Compact(slices.Sorted(slices.Values(s.Namespaces)))
	for _, name := range namespaces {
		if !namespaceName.MatchString(name) {
			return nil, fmt.Errorf("%q is not the name of a Nomad namespace: list exact names, or leave namespaces out to follow all", name)
		}
	}
	if namespaceName.MatchString(only) && (len(namespaces) == 0 || slices.Contains(namespaces, only)) {
		return []string{only}, nil
	}
	return namespaces, nil
}

func (p *platform) workload(job jobName) rollout.Workload {
	return rollout.Workload{Cluster: p.cluster, Platform: platformName, Namespace: job.namespace, Kind: kindJob, Name: job.id}
}

// jobName is unique within a region.
type jobName struct{ namespace, id string }

func nameOf(w rollout.Workload) jobName { return jobName{w.Namespace, w.Name} }

// rollsOut reports whether jobs of a type are workloads. Batch jobs are not.
func rollsOut(jobType string) bool {
	return jobType == api.JobTypeService || jobType == api.JobTypeSystem
}
