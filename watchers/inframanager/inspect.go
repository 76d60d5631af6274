package inframanager

import (
	"context"
	"slices"
	"strings"

	"cloud.google.com/go/config/apiv1/configpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

func (s snapshot) revision(number string) (revision, error) {
	i := slices.IndexFunc(s.revisions, func(r revision) bool { return r.number() == number })
	if i < 0 {
		return revision{}, watchers.Refuse("%s has no revision %s.", s.id, number)
	}
	return s.revisions[i], nil
}

// Instances implements watchers.Inspector, with the first page of the revision's Terraform resources.
func (p *platform) Instances(ctx context.Context, w rollout.Workload, number string) ([]watchers.Instance, error) {
	s, err := p.read(ctx, w)
	if err != nil || number == unnumbered {
		return nil, err
	}
	r, err := s.revision(number)
	if err != nil {
		return nil, err
	}
	l := p.locations[w.Namespace]
	page, err := l.api.ListResources(ctx, &configpb.ListResourcesRequest{Parent: r.GetName(), PageSize: 1000})
	var unhealthy, healthy []watchers.Instance
	for _, resource := range page.GetResources() {
		instance := watchers.Instance{
			ID: address(resource.GetTerraformInfo().GetAddress()), Status: strings.ToLower(resource.GetState().String()),
			Ready: resource.GetState() == configpb.Resource_RECONCILED, CreatedAt: r.created(),
		}
		if instance.Ready {
			healthy = append(healthy, instance)
		} else {
			unhealthy = append(unhealthy, instance)
		}
	}
	return append(unhealthy, healthy...), l.explain(err)
}

// Logs implements watchers.Inspector, with the Terraform errors and where the
// logs are. The logs themselves hold input values, so they are never read.
func (p *platform) Logs(ctx context.Context, w rollout.Workload, number string, limit int) (watchers.Logs, error) {
	s, err := p.read(ctx, w)
	if err != nil {
		return watchers.Logs{}, err
	}
	f, failed := deploymentFailure(s.full), s.state == configpb.Deployment_FAILED
	if number != unnumbered {
		r, err := s.revision(number)
		if err != nil {
			return watchers.Logs{}, err
		}
		f, failed = r.failure(), r.GetState() == configpb.Revision_FAILED
	}
	lines := append(f.lines(newRedactor(s.full.GetTerraformBlueprint(), s.revisions)), f.logs, s.place.buildURL(f.build))
	if lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" }); !failed || len(lines) == 0 {
		return watchers.Logs{}, watchers.Refuse("Revision %s of %s has no Terraform errors.", number, s.id)
	}
	lines = lines[max(len(lines)-limit, 0):]
	for i, line := range lines {
		lines[i] = oneLine(line, watchers.MaxLogBytes/len(lines)-len("…\n"))
	}
	return watchers.Logs{Instance: "revision " + number, Part: "terraform", Text: strings.Join(lines, "\n")}, nil
}

// Rights implements watchers.Checker. Being in view has shown that deployments can be read.
func (p *platform) Rights(ctx context.Context) ([]watchers.Right, error) {
	watch := watchers.Right{Purpose: watchers.ToWatch}
	for _, l := range p.locations {
		_, err := l.operations.ListOperations(ctx, &longrunningpb.ListOperationsRequest{Name: l.name, PageSize: 1})
		if status.Code(err) == codes.PermissionDenied {
			watch.Lack = "operations cannot be listed: grant rollcall's account roles/config.viewer"
		} else if err != nil {
			return nil, l.explain(err)
		}
	}
	return []watchers.Right{watch, {Purpose: watchers.ToAct, Untried: "roles/config.admin and roles/iam.serviceAccountUser"}}, nil
}
