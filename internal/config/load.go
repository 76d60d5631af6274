package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/watchers"
)

// Load reads and checks a file. With path "" there is none, and the clusters are
// those that the drivers discover. It opens no platform, and of the secrets reads
// only the NATS password. An error is one line with the place, cause and remedy.
func Load(path string, drivers []watchers.Driver) (*Config, error) {
	c := defaults()
	c.File, c.lines = path, map[place]int{}
	read := c.readFile
	if path == "" {
		read = c.discover
	}
	if err := read(drivers); err != nil {
		return nil, err
	}
	c.resolvePaths()
	if err := c.readPassword(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) readFile(drivers []watchers.Driver) error {
	text, err := readSmall(c.File)
	if err != nil {
		return fmt.Errorf("%s: cannot read the configuration (%w); check the path given to --config", c.File, err)
	}
	root, err := c.parse(text)
	if err != nil || root == nil {
		return err
	}
	if err := (decoder{c, drivers}).decode(root, reflect.ValueOf(c).Elem(), ""); err != nil {
		return err
	}
	if !strings.HasSuffix(c.Slack.APIURL, "/") {
		c.Slack.APIURL += "/"
	}
	return c.check(drivers)
}

// readSmall reads a file of at most maxFileSize. Its error does not repeat the path.
func readSmall(path string) (text []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, maxFileSize+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, failure.Err
	}
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("it is over the limit of %s", Bytes(maxFileSize))
	}
	return text, err
}

func (c *Config) discover(drivers []watchers.Driver) error {
	for _, driver := range drivers {
		if driver.Discover == nil {
			continue
		}
		name, settings := driver.Discover()
		if settings == nil {
			continue
		}
		if slices.ContainsFunc(c.Clusters, func(other Cluster) bool { return other.Name == name }) {
			name += "-" + driver.Name
		}
		c.Clusters = append(c.Clusters, Cluster{Name: name, Platform: driver.Name, Settings: settings})
	}
	c.Slack.Channel = strings.TrimSpace(os.Getenv("SLACK_CHANNEL"))
	return nil
}

// Path resolves a path from the configuration to an absolute one: ~ is the home
// directory, and a relative path starts at the file's directory. It leaves "" empty.
func (c *Config) Path(p string) string {
	if p == "" {
		return ""
	}
	if home, err := os.UserHomeDir(); err == nil && (p == "~" || strings.HasPrefix(p, "~/")) {
		return filepath.Join(home, p[1:])
	}
	if !filepath.IsAbs(p) {
		p = filepath.Join(filepath.Dir(c.File), p)
	}
	if absolute, err := filepath.Abs(p); err == nil {
		return absolute
	}
	return p
}

func (c *Config) resolvePaths() {
	paths := []*string{
		&c.DataDir, &c.NATS.CredentialsFile, &c.NATS.PasswordFile,
		&c.NATS.TLS.CAFile, &c.NATS.TLS.CertFile, &c.NATS.TLS.KeyFile,
		&c.Slack.BotTokenFile, &c.Slack.AppTokenFile, &c.Slack.SigningSecretFile,
	}
	for i := range c.Webhooks {
		paths = append(paths, &c.Webhooks[i].SecretFile)
	}
	for _, path := range paths {
		*path = c.Path(*path)
	}
}
