// Package inframanager follows the deployments of one Google Cloud project's
// Infrastructure Manager. A location is a namespace, and a revision is a rollout.
//
// The service has no watch, so a poll says which deployment to look at (poll.go),
// Observe reads its revisions (observe.go), and a pure judge maps them (judge.go).
package inframanager

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/config/apiv1/configpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/robfig/cron/v3"
	"google.golang.org/grpc"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	platformName   = "inframanager"
	kindDeployment = "deployment"
)

// Driver wires Infrastructure Manager into rollcall. It discovers nothing, so
// Google credentials are never sought unless the configuration asks for that.
var Driver = watchers.Driver{
	Name:        platformName,
	Kinds:       map[string]string{kindDeployment: kindDeployment, "deployments": kindDeployment},
	NewSettings: func() watchers.Settings { return &Settings{} },
	Discover:    func() (string, watchers.Settings) { return "", nil },
}

// Settings is the inframanager section of a cluster's configuration.
type Settings struct {
	// Project is the id of the Google Cloud project.
	Project string `yaml:"project"`
	// Locations are the regions to follow.
	Locations []string `yaml:"locations"`
	// CredentialsFile holds a service account key or a workload identity federation configuration.
	CredentialsFile string `yaml:"credentials_file"`
	// DefaultCredentials opts in to application default credentials, which may ask the metadata server.
	DefaultCredentials bool `yaml:"default_credentials"`
	// Endpoint is the API's host and port. One on loopback is dialled in plain
	// text, with no credentials and no proxy. The default is config.googleapis.com:443.
	Endpoint string `yaml:"endpoint"`
	// Poll is a cron schedule. The default is @every 30s.
	Poll string `yaml:"poll"`
	// PollInFlight is the time between polls of a location while something there
	// is being applied, or while it cannot be read. The default is 5s.
	PollInFlight time.Duration `yaml:"poll_in_flight"`
}

var (
	projectID = regexp.MustCompile(`^[a-z0-9][a-z0-9.:-]{0,98}[a-z0-9]$`)
	// resourceID fits a location or a deployment, and nothing that would change the shape of a name.
	resourceID = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
)

// platform is one project.
type platform struct {
	cluster, project string
	locations        map[string]*location
	schedule         cron.Schedule
	inFlightEvery    time.Duration
	log              *slog.Logger
}

var _ interface {
	watchers.Platform
	watchers.Actor
	watchers.Inspector
	watchers.Editor
	watchers.Checker
} = (*platform)(nil)

// Open implements watchers.Settings.
func (s *Settings) Open(options watchers.Options) (watchers.Platform, error) {
	p, err := s.open(options, func() (grpc.ClientConnInterface, error) { return s.connect(options.Path) })
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (s *Settings) open(options watchers.Options, connect func() (grpc.ClientConnInterface, error)) (*platform, error) {
	p := &platform{
		cluster: options.Cluster, project: s.Project, locations: map[string]*location{},
		inFlightEvery: cmp.Or(s.PollInFlight, 5*time.Second), log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
	}
	var err error
	if p.schedule, err = parseSchedule(cmp.Or(s.Poll, "@every 30s")); err != nil {
		return nil, err
	}
	switch bad := slices.IndexFunc(s.Locations, func(l string) bool { return !resourceID.MatchString(l) }); {
	case !projectID.MatchString(s.Project):
		return nil, fmt.Errorf("%q is not a Google Cloud project id: set project to one such as acme-prod", s.Project)
	case len(s.Locations) == 0:
		return nil, errors.New("no location is given: set locations to the regions to follow, such as [us-central1]")
	case bad >= 0:
		return nil, fmt.Errorf("%q is not a location: list exact regions, such as us-central1", s.Locations[bad])
	case p.inFlightEvery < time.Second:
		return nil, fmt.Errorf("poll_in_flight is %s: set it to 1s or more", p.inFlightEvery)
	}
	conn, err := connect()
	if err != nil {
		return nil, err
	}
	for _, id := range s.Locations {
		if id == options.Namespace || !slices.Contains(s.Locations, options.Namespace) {
			share := newMetered(conn)
			p.locations[id] = &location{
				id: id, name: "projects/" + s.Project + "/locations/" + id, writes: newWriteBudget(),
				api: configpb.NewConfigClient(share), operations: longrunningpb.NewOperationsClient(share),
				wake: make(chan struct{}, 1), entries: map[string]*entry{},
			}
		}
	}
	return p, nil
}

func parseSchedule(text string) (cron.Schedule, error) {
	// The parser panics on a time zone that nothing follows.
	if !strings.Contains(text, "TZ=") || strings.Contains(text, " ") {
		if schedule, err := cron.ParseStandard(text); err == nil && !schedule.Next(time.Now()).IsZero() {
			return schedule, nil
		}
	}
	return nil, fmt.Errorf("poll %q is not a schedule that ever comes round: give five cron fields, or one such as \"@every 30s\"", text)
}

func (p *platform) workload(l *location, id string) rollout.Workload {
	return rollout.Workload{Cluster: p.cluster, Platform: platformName, Namespace: l.id, Kind: kindDeployment, Name: id}
}

// locate returns watchers.ErrNotFound for what cannot be a deployment in a followed location.
func (p *platform) locate(w rollout.Workload) (*location, error) {
	l := p.locations[w.Namespace]
	if l == nil || w.Kind != kindDeployment || !resourceID.MatchString(w.Name) {
		return nil, watchers.ErrNotFound
	}
	return l, nil
}
