package nomad

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Nomad admits 100 connections from one address. These limits leave room for others on the same host.
const (
	maxRequests = 16
	maxStreams  = 50
)

const requestTimeout = 15 * time.Second

// client reaches the configured agent, and never a node directly.
type client struct {
	// requests is for short calls, and streams for those that stay open.
	requests, streams *api.Client
	// address holds no password.
	address   string
	tokenFile string
	token     atomic.Pointer[string]
}

func newClient(config api.Config, address *url.URL, tokenFile string) (*client, error) {
	c := &client{address: address.Redacted(), tokenFile: tokenFile}
	c.token.Store(new(strings.TrimSpace(config.SecretID)))
	if err := c.loadToken(); err != nil {
		return nil, err
	}
	var err error
	if c.requests, err = connect(config, address, maxRequests, requestTimeout); err != nil {
		return nil, err
	}
	c.streams, err = connect(config, address, 0, 0)
	return c, err
}

// connect makes a client with at most conns connections. Zero means no limit, as it does for timeout.
func connect(config api.Config, address *url.URL, conns int, timeout time.Duration) (*api.Client, error) {
	dialer := &net.Dialer{Timeout: 3 * time.Second}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: 10 * time.Second,
		MaxConnsPerHost:     conns,
		MaxIdleConnsPerHost: conns,
		IdleConnTimeout:     30 * time.Second,
	}
	if address.Scheme == "unix" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", address.Path)
		}
	}
	config.HttpClient = &http.Client{
		Transport: transport,
		Timeout:   timeout,
		// A redirect would take the token with it.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if err := api.ConfigureTLS(config.HttpClient, config.TLSConfig); err != nil {
		return nil, fmt.Errorf("cannot load Nomad's TLS files (%w): check ca_file, cert_file and key_file", err)
	}
	return api.NewClient(&config)
}

func (c *client) loadToken() error {
	if c.tokenFile == "" {
		return nil
	}
	content, err := os.ReadFile(c.tokenFile)
	if err != nil {
		return fmt.Errorf("cannot read the Nomad token (%w): check token_file", err)
	}
	words := strings.Fields(string(content))
	if len(words) != 1 {
		return fmt.Errorf("%s does not hold a Nomad token: put the token's secret ID in it, and nothing else", c.tokenFile)
	}
	c.token.Store(&words[0])
	return nil
}

func (c *client) query(ctx context.Context, namespace string) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: namespace, AuthToken: *c.token.Load()}).WithContext(ctx)
}

func (c *client) write(ctx context.Context, namespace string) *api.WriteOptions {
	return (&api.WriteOptions{Namespace: namespace, AuthToken: *c.token.Load()}).WithContext(ctx)
}

// answer returns the status and the text with which Nomad declined a request, or
// 0 if it did not answer. The text can quote a job, so it is only ever searched.
func answer(err error) (status int, text string) {
	if response, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		return response.StatusCode(), response.Body()
	}
	return 0, ""
}

func denied(err error) bool {
	status, text := answer(err)
	// A request that was forwarded to the leader or another region loses its status.
	return status == http.StatusForbidden || containsAny(text, "Permission denied", "ACL token not found", "ACL token expired", "failed to parse signed token")
}

func lacks(capability, namespace string) error {
	where := "namespace " + namespace
	if namespace == api.AllNamespacesNamespace {
		where = "any namespace"
	}
	return fmt.Errorf("the Nomad token does not grant %s in %s: add that to its policy, or set token_file or NOMAD_TOKEN to a valid token that does", capability, where)
}

// explain words the failure of a request that needs a capability as one line with the remedy.
func (c *client) explain(err error, capability, namespace string) error {
	status, text := answer(err)
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	_, wrongName := errors.AsType[x509.HostnameError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return err
	case denied(err):
		return lacks(capability, namespace)
	case strings.Contains(text, "No path to region"):
		return fmt.Errorf("the Nomad agent at %s has no path to the region: check region against `nomad server members`", c.address)
	case strings.Contains(text, "No cluster leader"):
		return fmt.Errorf("the Nomad cluster at %s has no leader: check its servers with `nomad server members`", c.address)
	case strings.Contains(text, "HTTP request to an HTTPS server"):
		return fmt.Errorf("the Nomad agent at %s expects TLS: begin address with https://", c.address)
	case status == http.StatusTooManyRequests:
		return fmt.Errorf("the Nomad agent at %s has too many connections from this host: raise its limits.http_max_conns_per_client", c.address)
	case status != 0:
		return fmt.Errorf("%s answered %d %s: check that address is a Nomad agent, and read that agent's log", c.address, status, http.StatusText(status))
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("the Nomad agent at %s does not use TLS: begin address with http://", c.address)
	case wrongName:
		return fmt.Errorf("the certificate of %s is for another name (%w): set tls_server_name", c.address, err)
	case untrusted:
		return fmt.Errorf("the certificate of %s is not trusted (%w): set ca_file to the authority that signed it", c.address, err)
	case strings.Contains(err.Error(), "remote error: tls"):
		return fmt.Errorf("the Nomad agent at %s wants a client certificate that it trusts (%w): set cert_file and key_file", c.address, err)
	}
	return fmt.Errorf("cannot reach Nomad at %s (%w): check address, and that the agent is running", c.address, err)
}

func containsAny(text string, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return false
}

// value returns what p points to, or the zero value.
func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
