// Package slackstub is a strict stand-in for one Slack workspace with one app installed. It serves the Web API,
// Socket Mode and response URLs on loopback, sends commands and clicks as a user would, and shows it all on a web page.
//
// Every method is safe for concurrent use. The Go API takes a channel or user by ID or by name; the Web API takes a
// name only where Slack does. Everything received is kept until Close, so that tests can inspect it.
package slackstub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// The credentials and identity of the installed app.
const (
	BotToken      = "xoxb-stand-in-bot-token"
	AppToken      = "xapp-stand-in-app-token"
	SigningSecret = "stand-in-signing-secret"
	TeamID        = "T0STANDIN"
	AppID         = "A0STANDIN"
	BotID         = "B0STANDIN"
	BotUserID     = "U0STANDIN"
	BotName       = "rollcall"
	SlashCommand  = "/rollout"

	teamDomain = "stand-in"
)

// ErrClosed ends every wait on a server that has been closed.
var ErrClosed = errors.New("the Slack stand-in is closed")

// Options configures a Server. The zero value is an empty workspace under Slack's published rate limits.
type Options struct {
	Port     int // on 127.0.0.1; 0 picks a free one
	Channels []Channel
	Users    []User
	Scopes   []string // granted to the bot token; nil means DefaultScopes

	NoRateLimits bool
	RateLimits   map[string][]Rate // by method; nil means PublishedRates

	AckTimeout     time.Duration // 0 means Slack's 3 seconds
	ResponseURLTTL time.Duration // 0 means Slack's 30 minutes
}

// Server is a running stand-in.
type Server struct {
	opts   Options
	addr   string
	http   *http.Server
	client *http.Client
	closed context.Context
	stop   context.CancelFunc

	mu        sync.Mutex
	changed   chan struct{} // closed and replaced on every change
	serial    int
	lastStamp int64
	channels  []*channel
	users     []User
	groups    map[string][]string
	limiters  map[limiterKey]*rate.Limiter
	faults    []*activeFault
	calls     []Call
	bodies    []string
	appURL    string
	tickets   map[string]bool
	files     map[string]*file
	sockets   []*socket
	turn      int
	exchanges map[string]*exchange
}

// Start serves a new workspace on loopback until Close.
func Start(opts Options) (*Server, error) {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", opts.Port))
	if err != nil {
		return nil, fmt.Errorf("start the Slack stand-in: %w", err)
	}
	if opts.Scopes == nil {
		opts.Scopes = DefaultScopes()
	}
	if opts.RateLimits == nil {
		opts.RateLimits = PublishedRates()
	}
	opts.AckTimeout = cmp.Or(opts.AckTimeout, 3*time.Second)
	opts.ResponseURLTTL = cmp.Or(opts.ResponseURLTTL, 30*time.Minute)
	s := &Server{
		opts:      opts,
		addr:      listener.Addr().String(),
		client:    &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
		changed:   make(chan struct{}),
		groups:    map[string][]string{},
		limiters:  map[limiterKey]*rate.Limiter{},
		tickets:   map[string]bool{},
		files:     map[string]*file{},
		exchanges: map[string]*exchange{},
	}
	s.closed, s.stop = context.WithCancel(context.Background())
	for _, c := range opts.Channels {
		s.AddChannel(c)
	}
	for _, u := range opts.Users {
		s.AddUser(u)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("/api/{method}", s.serveAPI)
	mux.HandleFunc("POST /response/{id}", s.serveResponseURL)
	mux.HandleFunc("POST /upload/{id}", s.serveUpload)
	mux.HandleFunc("GET /link", s.serveSocket)
	mux.Handle("/", s.pageHandler())
	s.http = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.http.Serve(listener) }() // returns only at Close
	return s, nil
}

// Close stops the server, drops its connections and ends every wait.
func (s *Server) Close() {
	s.stop()
	_ = s.http.Close()
}

// APIURL is the base of the Web API, with the trailing slash that slack.OptionAPIURL needs.
func (s *Server) APIURL() string { return s.PageURL() + "api/" }

// PageURL is the address of the web page. It takes the query parameters channel, user and thread.
func (s *Server) PageURL() string { return "http://" + s.addr + "/" }

// Wait blocks until cond holds, checking it now and after every change. cond may call the server's readers.
func (s *Server) Wait(ctx context.Context, cond func() bool) error {
	for {
		changed := s.nextChange()
		if cond() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.closed.Done():
			return ErrClosed
		}
	}
}

func (s *Server) nextChange() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// change runs f under the lock and then wakes every waiter.
func (s *Server) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) newID(prefix string) string {
	s.serial++
	return fmt.Sprintf("%s%08d", prefix, s.serial)
}

// newTS returns a Slack timestamp later than every one before it. They have one width, so they sort as strings.
func (s *Server) newTS() string {
	s.lastStamp = max(s.lastStamp+1, time.Now().UnixMicro())
	return fmt.Sprintf("%d.%06d", s.lastStamp/1e6, s.lastStamp%1e6)
}
