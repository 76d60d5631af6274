package config

import (
	"path/filepath"
	"time"

	"github.com/adrg/xdg"
)

// The defaults that the bus also applies to a Config that was built in code.
const (
	DefaultNATSListen = "127.0.0.1:4222"
	DefaultMaxAge     = Duration(90 * day)
	DefaultMaxBytes   = Bytes(1 << 30)
)

func defaults() *Config {
	return &Config{
		DataDir: filepath.Join(xdg.StateHome, "rollcall"),
		HTTP:    HTTP{Listen: "127.0.0.1:8080"},
		NATS:    NATS{Listen: DefaultNATSListen, Retention: Retention{MaxAge: DefaultMaxAge, MaxBytes: DefaultMaxBytes}},
		Log:     Log{Level: "info", Format: "text"},
		Watch: Watch{
			Relist:          "@every 5m",
			StallAfter:      Duration(10 * time.Minute),
			RemindAfter:     Duration(30 * time.Minute),
			ReportLostAfter: Duration(15 * time.Second),
		},
		Slack: Slack{APIURL: "https://slack.com/api/"},
	}
}

// defaulter is an item of a list that has defaults of its own.
type defaulter interface{ setDefaults() }

func (w *Window) setDefaults() { w.TimeZone = "UTC" }

func (d *Digest) setDefaults() { d.TimeZone, d.Since = "UTC", Duration(7*24*time.Hour) }

func (a *AutoRollback) setDefaults() { a.After = Duration(2 * time.Minute) }
