package infrastub

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/config/apiv1/configpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

type configService struct {
	configpb.UnimplementedConfigServer
	*Server
}

func (s *Server) find(name string) (*deployment, error) {
	if d := s.deployments[name]; d != nil {
		return d, nil
	}
	return nil, status.Errorf(codes.NotFound, "Resource '%s' was not found", name)
}

func (s *Server) within(parent string) (found []*configpb.Deployment) {
	for _, name := range slices.Sorted(maps.Keys(s.deployments)) {
		if strings.HasPrefix(name, parent+"/") {
			found = append(found, s.deployments[name].Deployment)
		}
	}
	return found
}

func (s configService) ListDeployments(_ context.Context, r *configpb.ListDeploymentsRequest) (*configpb.ListDeploymentsResponse, error) {
	reply, all := &configpb.ListDeploymentsResponse{}, s.within(r.GetParent())
	if s.unreachable[r.GetParent()] {
		// Only the first page says so, though it may hold nothing.
		if all = nil; r.GetPageToken() == "" {
			reply.Unreachable = []string{r.GetParent()}
		}
	}
	var err error
	reply.Deployments, reply.NextPageToken, err = page(s.Server, r.GetParent(), r, all)
	return reply, err
}

func (s configService) GetDeployment(_ context.Context, r *configpb.GetDeploymentRequest) (*configpb.Deployment, error) {
	d, err := s.find(r.GetName())
	if err != nil {
		return nil, err
	}
	return d.Deployment, nil
}

func (s configService) ListRevisions(_ context.Context, r *configpb.ListRevisionsRequest) (*configpb.ListRevisionsResponse, error) {
	d, err := s.find(r.GetParent())
	if err != nil {
		return nil, err
	}
	byName := slices.SortedFunc(slices.Values(d.revisions), func(a, b *configpb.Revision) int { return strings.Compare(b.GetName(), a.GetName()) })
	revisions, next, err := page(s.Server, r.GetParent(), r, byName)
	return &configpb.ListRevisionsResponse{Revisions: revisions, NextPageToken: next}, err
}

// ListResources gives each revision one network, and a failed resource for each of its errors.
func (s configService) ListResources(_ context.Context, r *configpb.ListResourcesRequest) (*configpb.ListResourcesResponse, error) {
	name, _, _ := strings.Cut(r.GetParent(), "/revisions/")
	d, err := s.find(name)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(d.revisions, func(revision *configpb.Revision) bool { return revision.GetName() == r.GetParent() })
	if i < 0 {
		return nil, status.Errorf(codes.NotFound, "Resource '%s' was not found", r.GetParent())
	}
	all := []*configpb.Resource{{State: configpb.Resource_RECONCILED, TerraformInfo: &configpb.ResourceTerraformInfo{Address: "google_compute_network.main"}}}
	for _, e := range d.revisions[i].GetTfErrors() {
		all = append(all, &configpb.Resource{State: configpb.Resource_FAILED, TerraformInfo: &configpb.ResourceTerraformInfo{Address: e.GetResourceAddress()}})
	}
	resources, next, err := page(s.Server, r.GetParent(), r, all)
	return &configpb.ListResourcesResponse{Resources: resources, NextPageToken: next}, err
}

var (
	deploymentID   = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
	serviceAccount = regexp.MustCompile(`^projects/[^/]+/serviceAccounts/[^/]+$`)
	annotationKey  = regexp.MustCompile(`^([a-z0-9.-]{1,253}/)?[a-zA-Z0-9]([\w.-]{0,61}[a-zA-Z0-9])?$`)
	// writable are the fields that a caller sets. The rest are output only, and are ignored.
	writable = []string{
		"terraform_blueprint", "labels", "annotations", "service_account", "artifacts_gcs_bucket", "import_existing_resources",
		"worker_pool", "tf_version_constraint", "quota_validation", "provider_config",
	}
)

func (s configService) CreateDeployment(_ context.Context, r *configpb.CreateDeploymentRequest) (*longrunningpb.Operation, error) {
	return s.once(r.GetRequestId(), func() (*operation, error) {
		name := r.GetParent() + "/deployments/" + r.GetDeploymentId()
		switch {
		case !deploymentID.MatchString(r.GetDeploymentId()):
			return nil, status.Error(codes.InvalidArgument, "invalid deployment_id")
		case s.deployments[name] != nil:
			return nil, status.Errorf(codes.AlreadyExists, "Resource '%s' already exists", name)
		case len(s.within(r.GetParent())) >= MaxDeployments:
			return nil, status.Error(codes.ResourceExhausted, "too many deployments")
		}
		d, err := merged(&configpb.Deployment{Name: name}, r.GetDeployment(), nil)
		if err != nil {
			return nil, err
		}
		return s.begin(d), nil
	})
}

func (s configService) UpdateDeployment(_ context.Context, r *configpb.UpdateDeploymentRequest) (*longrunningpb.Operation, error) {
	return s.once(r.GetRequestId(), func() (*operation, error) {
		old, err := s.find(r.GetDeployment().GetName())
		if err != nil {
			return nil, err
		}
		d, err := merged(old.Deployment, r.GetDeployment(), r.GetUpdateMask().GetPaths())
		switch {
		case err != nil:
			return nil, err
		case old.running != nil:
			return nil, status.Error(codes.Aborted, "unable to queue the operation")
		case old.GetLockState() != configpb.Deployment_UNLOCKED:
			return nil, status.Error(codes.FailedPrecondition, "the deployment is locked")
		case d.GetArtifactsGcsBucket() != old.GetArtifactsGcsBucket():
			return nil, status.Error(codes.InvalidArgument, "artifacts_gcs_bucket cannot be updated")
		}
		return s.begin(d), nil
	})
}

// once answers a repeated request id with the first request's operation.
func (s *Server) once(requestID string, mutate func() (*operation, error)) (*longrunningpb.Operation, error) {
	if id, err := uuid.Parse(requestID); requestID != "" && (err != nil || id == uuid.Nil) {
		return nil, status.Error(codes.InvalidArgument, "request_id must be a UUID, and not zero")
	}
	op := s.requestIDs[requestID]
	if op == nil || requestID == "" {
		var err error
		if op, err = mutate(); err != nil {
			return nil, err
		}
		s.requestIDs[requestID] = op
	}
	return op.encode()
}

// merged overwrites the fields in mask, or all of them if it is empty, and validates the result.
func merged(old, given *configpb.Deployment, mask []string) (*configpb.Deployment, error) {
	if len(mask) == 0 {
		mask = writable
	}
	d := proto.CloneOf(old)
	from, to := given.ProtoReflect(), d.ProtoReflect()
	for _, name := range mask {
		if !slices.Contains(writable, name) {
			return nil, status.Errorf(codes.InvalidArgument, "invalid update_mask path %q", name)
		}
		field := to.Descriptor().Fields().ByName(protoreflect.Name(name))
		if to.Clear(field); from.Has(field) {
			to.Set(field, from.Get(field))
		}
	}
	for key := range d.GetAnnotations() {
		if !annotationKey.MatchString(key) {
			return nil, status.Errorf(codes.InvalidArgument, "invalid annotation key %q", key)
		}
	}
	switch b := d.GetTerraformBlueprint(); {
	case b.GetGitSource().GetRepo() == "" && !strings.HasPrefix(b.GetGcsSource(), "gs://"):
		return nil, status.Error(codes.InvalidArgument, "terraform_blueprint needs a source")
	case !serviceAccount.MatchString(d.GetServiceAccount()):
		return nil, status.Error(codes.InvalidArgument, "service_account must be projects/PROJECT/serviceAccounts/ACCOUNT")
	}
	return d, nil
}

type operationsService struct {
	longrunningpb.UnimplementedOperationsServer
	*Server
}

func (s operationsService) GetOperation(_ context.Context, r *longrunningpb.GetOperationRequest) (*longrunningpb.Operation, error) {
	i := slices.IndexFunc(s.operations, func(op *operation) bool { return op.name == r.GetName() })
	if i < 0 {
		return nil, status.Errorf(codes.NotFound, "Resource '%s' was not found", r.GetName())
	}
	return s.operations[i].encode()
}

func (s operationsService) ListOperations(_ context.Context, r *longrunningpb.ListOperationsRequest) (*longrunningpb.ListOperationsResponse, error) {
	all := slices.DeleteFunc(slices.Clone(s.operations), func(op *operation) bool { return !strings.HasPrefix(op.name, r.GetName()+"/operations/") })
	operations, next, err := page(s.Server, r.GetName(), r, all)
	reply := &longrunningpb.ListOperationsResponse{NextPageToken: next}
	for _, op := range operations {
		encoded, err := op.encode()
		if err != nil {
			return nil, err
		}
		reply.Operations = append(reply.Operations, encoded)
	}
	return reply, err
}
