package watchers

import (
	"net/url"
	"strings"
	"time"

	"github.com/rollcall/rollcall/rollout"
)

// Preferences are what a team sets on its own workload, by annotation or meta.
// They are kept as written; whoever uses one says so if it makes no sense.
type Preferences struct {
	// Channel routes the workload's threads, within what the operator allows.
	Channel string `json:"channel,omitempty"`
	// Mute is "true" for no threads, or "healthy" for threads of failures only.
	Mute string `json:"mute,omitempty"`
	// AutoRollback is how long a rollout may fail before it is rolled back, or "off".
	AutoRollback string `json:"auto_rollback,omitempty"`
}

// Lookup returns the value that a workload gives one of rollcall's own keys,
// named without the platform's prefix: "channel", "commit-url".
type Lookup func(key string) string

// Preferences reads a workload's preferences.
func (get Lookup) Preferences() Preferences {
	return Preferences{Channel: get.trimmed("channel"), Mute: get.trimmed("mute"), AutoRollback: get.trimmed("auto-rollback")}
}

// Origin reads what a pipeline wrote about a change.
func (get Lookup) Origin() rollout.Origin {
	return rollout.Origin{Actor: get.trimmed("actor"), CommitURL: get.link("commit-url"), PipelineURL: get.link("pipeline-url"), CommitTime: get.time("commit-time")}
}

func (get Lookup) trimmed(key string) string { return strings.TrimSpace(get(key)) }

// time reads RFC 3339, as git's %cI prints it. Anything else gives the zero time.
func (get Lookup) time(key string) time.Time {
	t, _ := time.Parse(time.RFC3339, get.trimmed(key))
	return t.UTC()
}

// link keeps only web addresses, and drops any password in them.
func (get Lookup) link(key string) string {
	u, err := url.Parse(get.trimmed(key))
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return ""
	}
	u.User = nil
	return u.String()
}
