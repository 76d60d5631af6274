package inframanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/config/apiv1/configpb"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/watchers"
)

const (
	requestTimeout = 15 * time.Second
	pageSize       = 250
	maxPageBytes   = 64 << 20
	// maxRevisions is how many of a deployment's newest revisions are considered.
	maxRevisions = 200
)

// metered is one location's share of a connection. Of the quota of 1,200 requests
// a minute it spends 700 at most, which leaves the rest to whoever deploys.
type metered struct {
	grpc.ClientConnInterface
	budget *rate.Limiter
}

func newMetered(conn grpc.ClientConnInterface) *metered {
	return &metered{conn, rate.NewLimiter(10, 100)}
}

// newWriteBudget allows 15 of the quota of 20 mutations a minute.
func newWriteBudget() *rate.Limiter { return rate.NewLimiter(rate.Every(12*time.Second), 10) }

// Invoke implements grpc.ClientConnInterface.
func (m *metered) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if err := m.budget.Wait(ctx); err != nil {
		return status.Error(codes.ResourceExhausted, "rollcall's own share is spent")
	}
	// Google's front end routes a request to its region by this header.
	var route string
	switch r := request.(type) {
	case interface{ GetParent() string }:
		route = "parent=" + url.QueryEscape(r.GetParent())
	case interface{ GetName() string }:
		route = "name=" + url.QueryEscape(r.GetName())
	case *configpb.UpdateDeploymentRequest:
		route = "deployment.name=" + url.QueryEscape(r.GetDeployment().GetName())
	}
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, "x-goog-request-params", route), requestTimeout)
	defer cancel()
	return m.ClientConnInterface.Invoke(ctx, method, request, reply, append(options, grpc.MaxCallRecvMsgSize(maxPageBytes))...)
}

// pages calls read with each page's token, until it gives no next one.
func pages(read func(token string) (next string, err error)) (err error) {
	for token := ""; ; {
		if token, err = read(token); err != nil || token == "" {
			return err
		}
	}
}

func (l *location) nameOf(id string) string { return l.name + "/deployments/" + id }

// readDeployment returns watchers.ErrNotFound also for one that is kept as DELETED.
func (l *location) readDeployment(ctx context.Context, id string) (*configpb.Deployment, error) {
	d, err := l.api.GetDeployment(ctx, &configpb.GetDeploymentRequest{Name: l.nameOf(id)})
	if status.Code(err) == codes.NotFound || d.GetState() == configpb.Deployment_DELETED {
		return nil, watchers.ErrNotFound
	}
	return d, l.explain(err)
}

var errIncomplete = errors.New("the list of revisions is incomplete")

// readRevisions returns the newest revisions that apply a blueprint, oldest first.
// The service promises no order, so every page is read.
func (l *location) readRevisions(ctx context.Context, d deployment) (revisions []revision, err error) {
	complete := d.latest == ""
	err = pages(func(token string) (string, error) {
		page, err := l.api.ListRevisions(ctx, &configpb.ListRevisionsRequest{Parent: l.nameOf(d.id), PageSize: pageSize, PageToken: token})
		if len(page.GetUnreachable()) > 0 {
			return "", errIncomplete
		}
		for _, r := range page.GetRevisions() {
			id := path.Base(r.GetName())
			complete = complete || id == d.latest
			if r.ApplyResults = nil; r.GetAction() != configpb.Revision_DELETE {
				revisions = append(revisions, revision{r, id})
			}
		}
		slices.SortFunc(revisions, func(a, b revision) int {
			return cmp.Or(a.created().Compare(b.created()), cmp.Compare(len(a.id), len(b.id)), cmp.Compare(a.id, b.id))
		})
		revisions = slices.Delete(revisions, 0, max(len(revisions)-maxRevisions, 0))
		return page.GetNextPageToken(), l.explain(err)
	})
	if err == nil && !complete {
		err = errIncomplete
	}
	return revisions, err
}

// explain words a failed read as one line with the remedy.
func (l *location) explain(err error) error {
	if err == nil {
		return nil
	}
	s := status.Convert(err)
	remedy := "check the endpoint and the network"
	switch s.Code() {
	case codes.Unauthenticated:
		remedy = "check credentials_file or the default credentials"
	case codes.PermissionDenied:
		remedy = "enable config.googleapis.com, and grant rollcall's account roles/config.viewer"
	case codes.ResourceExhausted:
		remedy = "wait for the quota to refill, or raise it"
	case codes.NotFound, codes.InvalidArgument:
		remedy = "check project and locations"
	}
	return fmt.Errorf("cannot read %s (%s: %s): %s", l.name, s.Code(), oneLine(s.Message(), 200), remedy)
}

// oneLine joins text into a line of at most limit bytes, and an ellipsis.
func oneLine(text string, limit int) string {
	if text = strings.Join(strings.Fields(text), " "); len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return text
}
