// Package config reads and checks rollcall's configuration.
package config

import (
	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Config is a checked configuration with its defaults filled in and its paths
// resolved. Slack's and the webhooks' secrets are empty until ReadSecrets.
type Config struct {
	// File is where it was read from; empty if there was none.
	File string `yaml:"-"`

	DataDir string `yaml:"data_dir"`
	// Agent limits the process to its clusters: no commands and no delivery, so
	// that its NATS credentials can be confined to them.
	Agent    bool      `yaml:"agent"`
	HTTP     HTTP      `yaml:"http"`
	NATS     NATS      `yaml:"nats"`
	Log      Log       `yaml:"log"`
	Clusters []Cluster `yaml:"clusters"`
	Watch    Watch     `yaml:"watch"`
	Slack    Slack     `yaml:"slack"`
	Webhooks []Webhook `yaml:"webhooks"`

	// These are reloaded without a restart.
	Routes       []Route        `yaml:"routes"`
	Access       []Rule         `yaml:"access"`
	Freezes      []Window       `yaml:"freezes"`
	AutoRollback []AutoRollback `yaml:"auto_rollback"`
	Plans        []Plan         `yaml:"plans"`
	Digests      []Digest       `yaml:"digests"`

	// lines says where each key of the file is, for errors.
	lines map[place]int
}

// HTTP is the listener for health, metrics and Slack's signed requests.
type HTTP struct {
	Listen string `yaml:"listen"`
}

// NATS is the embedded server or, with URL, an external one.
type NATS struct {
	Listen string `yaml:"listen"`
	URL    string `yaml:"url"`
	// CredentialsFile is a NATS .creds file. User goes with PasswordFile or NATS_PASSWORD.
	CredentialsFile string `yaml:"credentials_file"`
	User            string `yaml:"user"`
	PasswordFile    string `yaml:"password_file"`
	Password        Secret `yaml:"-"`
	TLS             TLS    `yaml:"tls"`
	// Replicas is the number of copies of each stream on an external cluster.
	Replicas  int       `yaml:"replicas"`
	Retention Retention `yaml:"retention"`
}

// TLS is a client's trust and certificate or, for the embedded server, its own.
type TLS struct {
	CAFile   string `yaml:"ca_file"`
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
}

// Retention bounds the stream of events. The oldest go first.
type Retention struct {
	MaxAge   Duration `yaml:"max_age"`
	MaxBytes Bytes    `yaml:"max_bytes"`
}

// Log is how the service logs.
type Log struct {
	// Level is debug, info, warn or error, and Format text or json.
	Level  string `yaml:"level"`
	Format string `yaml:"format"`
}

// Cluster is one cluster to watch. Its remaining key names its platform.
type Cluster struct {
	Name     string `yaml:"name"`
	ReadOnly bool   `yaml:"read_only"`

	Platform string            `yaml:"-"`
	Settings watchers.Settings `yaml:"-"`
}

// Watch is the trackers' sense of time.
type Watch struct {
	// Relist is the cron schedule on which everything is read again.
	Relist string `yaml:"relist"`
	// StallAfter is how long a rollout with no deadline of its own may stand still.
	StallAfter Duration `yaml:"stall_after"`
	// RemindAfter is how long a rollout waits for a decision before the first reminder.
	RemindAfter Duration `yaml:"remind_after"`
	// ReportLostAfter is how long a cluster may be out of view before that is announced.
	ReportLostAfter Duration `yaml:"report_lost_after"`
}

// Slack is the workspace. It is in use if there is a BotToken.
type Slack struct {
	// Channel takes whatever no route matches, and news of rollcall itself.
	Channel string `yaml:"channel"`
	APIURL  string `yaml:"api_url"`
	// TeamChannels are those that a workload may choose for itself.
	TeamChannels scope.Patterns `yaml:"team_channels"`

	// Each file stands in for an environment variable.
	BotTokenFile      string `yaml:"bot_token_file"`
	AppTokenFile      string `yaml:"app_token_file"`
	SigningSecretFile string `yaml:"signing_secret_file"`

	BotToken      Secret `yaml:"-"`
	AppToken      Secret `yaml:"-"`
	SigningSecret Secret `yaml:"-"`
}

// Webhook is an HTTP endpoint that routes can send events to.
type Webhook struct {
	Name string `yaml:"name"`
	URL  string `yaml:"url"`
	// One of SecretFile and SecretEnv gives the Standard Webhooks secret.
	SecretFile string `yaml:"secret_file"`
	SecretEnv  string `yaml:"secret_env"`
	Secret     Secret `yaml:"-"`
}

// Route sends the rollouts that it matches to channels and webhooks.
type Route struct {
	Match scope.Scope `yaml:"match"`
	// States, if set, limits it to rollouts that reach one of them.
	States []rollout.State `yaml:"states"`
	// FailuresOnly is short for the states failing and failed.
	FailuresOnly bool     `yaml:"failures_only"`
	Channels     []string `yaml:"channels"`
	Webhooks     []string `yaml:"webhooks"`
	// Mention are the ids of users or user groups to call on a failure.
	Mention []string `yaml:"mention"`
}

// Rule lets people in Slack do things to the workloads that it matches.
type Rule struct {
	// Users are user ids, or "*" for everyone in the workspace; Groups are user group ids.
	Users  []string `yaml:"users"`
	Groups []string `yaml:"groups"`
	// Channels, if set, are the ids of the only channels in which it holds.
	Channels []string    `yaml:"channels"`
	Allow    []Right     `yaml:"allow"`
	Match    scope.Scope `yaml:"match"`
	// Approval makes an action wait for a second person who is also allowed it.
	Approval bool `yaml:"approval"`
}

// Right is a watchers.Verb, or one of the rights below.
type Right string

// The rights that are not actions on a workload.
const (
	// Read covers queries. Everyone has it until some rule names it.
	Read Right = "read"
	// Logs covers the output of failed instances.
	Logs Right = "logs"
	// Freeze covers freeze and unfreeze.
	Freeze Right = "freeze"
	// Audit covers the record of actions.
	Audit Right = "audit"
)

// Window is a recurring freeze.
type Window struct {
	// Start is five cron fields, read in TimeZone.
	Start    string      `yaml:"start" json:"start"`
	For      Duration    `yaml:"for" json:"for"`
	TimeZone string      `yaml:"time_zone" json:"time_zone"`
	Reason   string      `yaml:"reason" json:"reason"`
	Match    scope.Scope `yaml:"match" json:"match"`
}

// Digest posts delivery statistics to a channel on a schedule.
type Digest struct {
	// Schedule is five cron fields, read in TimeZone.
	Schedule string `yaml:"schedule"`
	TimeZone string `yaml:"time_zone"`
	Channel  string `yaml:"channel"`
	// Since is the period that it covers.
	Since Duration    `yaml:"since"`
	Match scope.Scope `yaml:"match"`
}

// AutoRollback rolls back the rollouts that it matches once they have failed for After.
type AutoRollback struct {
	Match scope.Scope `yaml:"match"`
	After Duration    `yaml:"after"`
}
