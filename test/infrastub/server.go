// Package infrastub stands in for Google Infrastructure Manager: a gRPC server on
// loopback, built on the official service definitions. It runs no Terraform, so a
// test says how each apply ends (control.go).
//
// It takes every liberty that the API allows: short and empty pages, revisions in
// no useful order, and a latest_revision that moves only when an apply ends.
package infrastub

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/config/apiv1/configpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Project is the only project that a caller may reach.
const Project = "acme-prod"

// The quotas of each location.
const (
	RequestsPerMinute  = 1200
	MutationsPerMinute = 20
	MaxDeployments     = 1000
)

// Server is the stand-in. Its methods are safe for concurrent use.
type Server struct {
	// Addr is its host and port.
	Addr   string
	server *grpc.Server

	mu          sync.Mutex
	clock       time.Time
	deployments map[string]*deployment
	operations  []*operation
	requestIDs  map[string]*operation
	spent       map[string][]time.Time
	calls       map[string]int
	faults      map[string][]Fault
	unreachable map[string]bool
	pageLimit   int
	held        bool
}

// Start serves on a free loopback port.
func Start() (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{
		Addr: listener.Addr().String(), deployments: map[string]*deployment{}, requestIDs: map[string]*operation{},
		spent: map[string][]time.Time{}, calls: map[string]int{}, faults: map[string][]Fault{}, unreachable: map[string]bool{}, pageLimit: 1000,
	}
	s.server = grpc.NewServer(grpc.UnaryInterceptor(s.admit))
	configpb.RegisterConfigServer(s.server, configService{Server: s})
	longrunningpb.RegisterOperationsServer(s.server, operationsService{Server: s})
	go func() { _ = s.server.Serve(listener) }() // It ends with Close.
	return s, nil
}

// Close stops the server and drops its connections.
func (s *Server) Close() { s.server.Stop() }

// Dial returns a connection that uses no credentials and no proxy.
func (s *Server) Dial() (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+s.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
}

// Parent returns a location's full name.
func Parent(location string) string { return "projects/" + Project + "/locations/" + location }

// Name returns a deployment's full name.
func Name(location, id string) string { return Parent(location) + "/deployments/" + id }

var locationOf = regexp.MustCompile(`^projects/([^/]+)/locations/([a-z]+-[a-z]+\d+)(/|$)`)

// admit is the front end: routing, rights, quotas and faults. Handlers run under the lock.
func (s *Server) admit(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	method := path.Base(info.FullMethod)
	s.calls[method]++
	var field, resource string
	switch r := request.(type) {
	case *configpb.UpdateDeploymentRequest:
		field, resource = "deployment.name", r.GetDeployment().GetName()
	case interface{ GetParent() string }:
		field, resource = "parent", r.GetParent()
	case interface{ GetName() string }:
		field, resource = "name", r.GetName()
	}
	where := locationOf.FindStringSubmatch(resource)
	_, mutates := request.(interface{ GetRequestId() string })
	switch {
	case where == nil:
		return nil, status.Errorf(codes.InvalidArgument, "malformed name %q", resource)
	case !slices.Contains(metadata.ValueFromIncomingContext(ctx, "x-goog-request-params"), field+"="+url.QueryEscape(resource)):
		return nil, status.Error(codes.InvalidArgument, "x-goog-request-params does not match the request")
	case where[1] != Project:
		return nil, status.Errorf(codes.PermissionDenied, "permission denied on project %s", where[1])
	case !s.spend("requests "+where[2], RequestsPerMinute), mutates && !s.spend("mutations "+where[2], MutationsPerMinute):
		s.calls[OverQuota]++
		return nil, status.Errorf(codes.ResourceExhausted, "quota exceeded in %s", where[2])
	case s.unreachable[Parent(where[2])] && method != "ListDeployments":
		return nil, status.Errorf(codes.Unavailable, "%s is unavailable", where[2])
	}
	if faults := s.faults[method]; len(faults) > 0 {
		if s.faults[method] = faults[1:]; faults[0].AfterEffect {
			_, _ = handle(ctx, request)
		}
		return nil, status.Error(faults[0].Code, faults[0].Message)
	}
	reply, err := handle(ctx, request)
	if err != nil {
		return nil, err
	}
	// The reply is encoded after the lock is released.
	return proto.Clone(reply.(proto.Message)), nil
}

func (s *Server) spend(quota string, perMinute int) bool {
	s.spent[quota] = slices.DeleteFunc(s.spent[quota], func(at time.Time) bool { return time.Since(at) > time.Minute })
	if len(s.spent[quota]) >= perMinute {
		return false
	}
	s.spent[quota] = append(s.spent[quota], time.Now())
	return true
}

// now never gives the same millisecond twice.
func (s *Server) now() *timestamppb.Timestamp {
	s.clock = slices.MaxFunc([]time.Time{time.Now(), s.clock.Add(time.Millisecond)}, time.Time.Compare)
	return timestamppb.New(s.clock)
}

// listRequest is what the list calls have in common.
type listRequest interface {
	GetPageSize() int32
	GetPageToken() string
	GetFilter() string
}

// page cuts one page from all. Under a page limit, the first is empty.
func page[T any](s *Server, parent string, r listRequest, all []T) (items []T, next string, err error) {
	from, size := 0, min(int(r.GetPageSize()), 1000)
	token := func(offset int) string { return fmt.Sprintf("%d %s", offset, parent) }
	if r.GetPageToken() != "" {
		if _, err := fmt.Sscan(r.GetPageToken(), &from); err != nil || from < 0 || token(from) != r.GetPageToken() {
			return nil, "", status.Error(codes.InvalidArgument, "invalid page token")
		}
	}
	switch {
	case size < 0:
		return nil, "", status.Error(codes.InvalidArgument, "negative page size")
	case r.GetFilter() != "":
		return nil, "", status.Error(codes.Unimplemented, "the stand-in has no filters")
	case r.GetPageToken() == "" && s.pageLimit < 1000:
		return nil, token(0), nil
	case size == 0:
		size = 500
	}
	to := min(from+min(size, s.pageLimit), len(all))
	if to < len(all) {
		next = token(to)
	}
	return all[min(from, to):to], next, nil
}
