package inframanager

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

const (
	defaultEndpoint = "config.googleapis.com:443"
	scope           = "https://www.googleapis.com/auth/cloud-platform"
)

// connect prepares a connection, which dials at its first request.
func (s *Settings) connect(resolve func(string) string) (*grpc.ClientConn, error) {
	endpoint := cmp.Or(s.Endpoint, defaultEndpoint)
	host, port, err := net.SplitHostPort(endpoint)
	if _, badPort := net.LookupPort("tcp", port); err != nil || badPort != nil || host == "" || port == "" {
		return nil, fmt.Errorf("the endpoint is not a host and a port: set one such as %s", defaultEndpoint)
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	redial := backoff.DefaultConfig
	redial.MaxDelay = 5 * time.Second
	options := []grpc.DialOption{
		grpc.WithUserAgent("rollcall"), grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: requestTimeout}),
	}
	if net.ParseIP(host).IsLoopback() {
		options = append(options, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	} else {
		token, err := s.bearer(resolve)
		if err != nil {
			return nil, err
		}
		options = append(options, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12})), grpc.WithPerRPCCredentials(token))
	}
	return grpc.NewClient("passthrough:///"+net.JoinHostPort(host, port), options...)
}

// bearer signs requests. It seeks nothing before the first, and seeks again after
// a failure, which picks up a key that was replaced.
type bearer struct {
	find func(context.Context) (*google.Credentials, error)

	mu     sync.Mutex
	tokens oauth2.TokenSource
}

func (s *Settings) bearer(resolve func(string) string) (*bearer, error) {
	switch {
	case s.DefaultCredentials == (s.CredentialsFile != ""):
		return nil, errors.New("one source of Google credentials is needed: set either credentials_file or default_credentials: true")
	case s.DefaultCredentials:
		return &bearer{find: func(ctx context.Context) (*google.Credentials, error) {
			return google.FindDefaultCredentials(ctx, scope)
		}}, nil
	}
	file := s.CredentialsFile
	if resolve != nil {
		file = resolve(file)
	}
	_, _, err := readCredentials(file)
	return &bearer{find: func(ctx context.Context) (*google.Credentials, error) {
		content, kind, err := readCredentials(file)
		if err != nil {
			return nil, err
		}
		return google.CredentialsFromJSONWithType(ctx, content, kind, scope)
	}}, err
}

func readCredentials(file string) ([]byte, google.CredentialsType, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, "", fmt.Errorf("cannot read credentials_file (%w): point it at a Google credentials file", err)
	}
	var header struct{ Type google.CredentialsType }
	accepted := []google.CredentialsType{google.ServiceAccount, google.ExternalAccount, google.ImpersonatedServiceAccount, google.AuthorizedUser}
	if json.Unmarshal(content, &header) != nil || !slices.Contains(accepted, header.Type) {
		return nil, "", fmt.Errorf("%s holds no Google credentials: give a JSON file whose type is one of %v", file, accepted)
	}
	return content, header.Type, nil
}

// GetRequestMetadata implements credentials.PerRPCCredentials.
func (b *bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tokens == nil {
		// The context outlives this request: every later refresh uses it.
		found, err := b.find(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: requestTimeout}))
		if err != nil {
			return nil, status.Error(codes.Unauthenticated, err.Error())
		}
		b.tokens = found.TokenSource
	}
	token, err := b.tokens.Token()
	if err != nil {
		b.tokens = nil
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	return map[string]string{"authorization": token.Type() + " " + token.AccessToken}, nil
}

// RequireTransportSecurity implements credentials.PerRPCCredentials.
func (*bearer) RequireTransportSecurity() bool { return true }
