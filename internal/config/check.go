package config

import (
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/robfig/cron/v3"

	"github.com/rollcall/rollcall/watchers"
)

// checker keeps the first fault that it finds in a decoded file.
type checker struct {
	*Config
	drivers []watchers.Driver
	err     error
}

func (c *Config) check(drivers []watchers.Driver) error {
	k := &checker{Config: c, drivers: drivers}
	k.address("http.listen", c.HTTP.Listen, 0)
	k.nats()
	among(k, "log.level", "a level", c.Log.Level, []string{"debug", "info", "warn", "error"})
	among(k, "log.format", "a format", c.Log.Format, []string{"text", "json"})
	k.clusters()
	k.watch()
	k.slack()
	k.webhooks()
	k.routes()
	k.access()
	k.freezes()
	k.plans()
	k.digests()
	for i := range c.AutoRollback {
		k.match(place("auto_rollback").item(i), &c.AutoRollback[i].Match)
	}
	return k.err
}

func (k *checker) require(ok bool, at place, format string, args ...any) {
	if !ok && k.err == nil {
		k.err = k.errorAt(at, format, args...)
	}
}

func among[T ~string](k *checker, at place, what string, word T, choices []T) {
	if slices.Contains(choices, word) {
		return
	}
	texts := make([]string, len(choices))
	for i, choice := range choices {
		texts[i] = string(choice)
	}
	k.require(false, at, "%s is not %s; %s", quote(string(word)), what, oneOf(string(word), texts))
}

// shape is a form that a text must have.
type shape struct {
	name    string
	pattern *regexp.Regexp
	remedy  string
}

var (
	hostShape     = regexp.MustCompile(`^[\w.:%-]*$`)
	nameShape     = shape{"a usable name", regexp.MustCompile(`^[^/\pC\pZ]+$`), "give up to 100 characters, with no space or slash"}
	variableShape = shape{"the name of an environment variable", regexp.MustCompile(`^[A-Za-z_]\w*$`), "give the name alone, with no $"}
)

func (k *checker) fits(at place, s shape, text string) {
	k.require(s.pattern.MatchString(text), at, "%s is not %s; %s", quote(text), s.name, s.remedy)
}

func (k *checker) allFit(at place, s shape, texts []string) {
	for i, text := range texts {
		k.fits(at.item(i), s, text)
	}
}

func (k *checker) address(at place, address string, lowestPort int) {
	host, digits, _ := net.SplitHostPort(address)
	port, err := strconv.Atoi(digits)
	k.require(err == nil && port >= lowestPort && port <= 65535 && hostShape.MatchString(host),
		at, "%s cannot be %s; write a host and a port, as in 127.0.0.1:8080", at, quote(address))
}

// url never shows the text, of which any part may be a secret.
func (k *checker) url(at place, text string, schemes ...string) {
	u, err := url.Parse(text)
	k.require(err == nil && u.Hostname() != "" && slices.Contains(schemes, u.Scheme),
		at, "%s is not a URL; write it as %s://host:port", at, schemes[0])
	k.require(err != nil || u.User == nil, at, "%s holds a credential; %s", at, keepSecrets)
}

func (k *checker) atLeast(at place, d Duration, least time.Duration) {
	k.require(time.Duration(d) >= least, at, "%s is too short; give at least %s", at, Duration(least))
}

// name checks the name of an item, which seen must not have yet.
func (k *checker) name(item place, name string, seen map[string]place) {
	at := item.key("name")
	k.require(name != "", item, "%s has no name; add one", item)
	k.fits(at, nameShape, name)
	// Counted here, since a pattern that repeats a Unicode class 100 times takes megabytes.
	k.require(utf8.RuneCountInString(name) <= 100, at, "%s is too long; %s", quote(name), nameShape.remedy)
	first, again := seen[name]
	k.require(!again, at, "the name %s is already used on line %d; give each its own", quote(name), k.lines[first])
	seen[name] = at
}

func (k *checker) nats() {
	n := k.NATS
	if n.URL == "" {
		k.address("nats.listen", n.Listen, -1)
		k.require(!k.Agent, "agent", "an agent reaches its hub through an external NATS server; set nats.url")
		for _, at := range []place{"nats.credentials_file", "nats.tls.ca_file", "nats.replicas"} {
			k.require(!k.has(at), at, "%s is for an external NATS server; set nats.url, or remove it", at)
		}
	} else {
		for server := range strings.SplitSeq(n.URL, ",") {
			k.url("nats.url", strings.TrimSpace(server), "nats", "tls", "ws", "wss")
		}
		k.require(!k.has("nats.listen"), "nats.listen", "nats.listen is for the embedded server, which nats.url replaces; remove one of them")
	}
	k.require(n.User == "" || n.CredentialsFile == "", "nats.user", "nats has both a user and a credentials_file; remove one of them")
	k.require(n.User != "" || n.PasswordFile == "", "nats.password_file", "nats has a password but no user; set nats.user")
	k.require((n.TLS.CertFile == "") == (n.TLS.KeyFile == ""), "nats.tls", "nats.tls has only one of cert_file and key_file; give both")
	k.require(!k.has("nats.replicas") || n.Replicas >= 1 && n.Replicas <= 5, "nats.replicas", "JetStream cannot keep %d replicas; give 1 to 5", n.Replicas)
	k.atLeast("nats.retention.max_age", n.Retention.MaxAge, time.Second)
	k.require(n.Retention.MaxBytes >= 1<<20, "nats.retention.max_bytes", "nats.retention.max_bytes is only %s; give at least 1MiB", n.Retention.MaxBytes)
}

func (k *checker) clusters() {
	k.require(!k.Agent || len(k.Clusters) > 0, "agent", "an agent has nothing to do without clusters; list one, or remove agent: true")
	seen := map[string]place{}
	for i, cluster := range k.Clusters {
		at := place("clusters").item(i)
		k.name(at, cluster.Name, seen)
		k.require(cluster.Settings != nil, at, "the cluster %s has no platform; add one of the keys %s", quote(cluster.Name), strings.Join(platforms(k.drivers), ", "))
	}
}

func (k *checker) watch() {
	k.schedule("watch.relist", k.Watch.Relist, `"@every 5m" or "*/5 * * * *"`)
	k.atLeast("watch.stall_after", k.Watch.StallAfter, time.Millisecond)
	k.atLeast("watch.remind_after", k.Watch.RemindAfter, time.Millisecond)
	k.atLeast("watch.report_lost_after", k.Watch.ReportLostAfter, time.Millisecond)
}

func (k *checker) schedule(at place, text, example string) {
	// The parser panics on a time zone with nothing after it.
	if strings.Contains(text, "TZ=") {
		k.require(false, at, "%s cannot name a time zone; write it as %s", at, example)
		return
	}
	schedule, err := cron.ParseStandard(text)
	k.require(err == nil, at, "%s is not a cron schedule (%.100v); write it as %s", quote(text), err, example)
	// The parser takes any interval below a second, even a negative one, for a second.
	interval, notInterval := time.ParseDuration(strings.TrimPrefix(text, "@every "))
	k.require(notInterval != nil || interval >= time.Second, at, "%s would come round every second; write it as %s", quote(text), example)
	k.require(err != nil || !schedule.Next(time.Now()).IsZero(), at, "%s never comes round; check its day and month", quote(text))
}
