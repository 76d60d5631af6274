package infrastub

import (
	"cloud.google.com/go/config/apiv1/configpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// The methods in this file play the service and its other users. They spend no
// quota, and they panic on a deployment or an apply that does not exist.

// ServiceAccount is the one that Deploy gives a new deployment.
const ServiceAccount = "projects/" + Project + "/serviceAccounts/terraform@" + Project + ".iam.gserviceaccount.com"

// Blueprint returns one from a Cloud Storage source, with string inputs as name, value, name, value.
func Blueprint(source string, inputs ...string) *configpb.TerraformBlueprint {
	b := &configpb.TerraformBlueprint{Source: &configpb.TerraformBlueprint_GcsSource{GcsSource: source}, InputValues: map[string]*configpb.TerraformVariable{}}
	for i := 0; i < len(inputs); i += 2 {
		b.InputValues[inputs[i]] = &configpb.TerraformVariable{InputValue: structpb.NewStringValue(inputs[i+1])}
	}
	return b
}

func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// Deploy creates or updates a deployment, and leaves its revision applying. An
// apply that is still running is abandoned as it stands.
func (s *Server) Deploy(name string, b *configpb.TerraformBlueprint) {
	s.locked(func() {
		next := &configpb.Deployment{Name: name, ServiceAccount: proto.String(ServiceAccount)}
		if d := s.deployments[name]; d != nil {
			if d.running != nil {
				s.end(d, d.GetState(), status.New(codes.Aborted, "a newer operation took over"))
			}
			next = d.Deployment
		}
		next.Blueprint = &configpb.Deployment_TerraformBlueprint{TerraformBlueprint: proto.CloneOf(b)}
		s.begin(next)
	})
}

// Step moves the running apply to a step.
func (s *Server) Step(name string, step configpb.DeploymentOperationMetadata_DeploymentStep) {
	s.locked(func() {
		d := s.deployments[name]
		s.revise(d)
		d.running.about.GetDeploymentMetadata().Step = step
	})
}

// Succeed ends the running apply well.
func (s *Server) Succeed(name string) {
	s.locked(func() {
		d := s.deployments[name]
		s.revise(d).State = configpb.Revision_APPLIED
		s.end(d, configpb.Deployment_ACTIVE, nil)
	})
}

// Fail ends the running apply with Terraform errors, of which ten are kept.
func (s *Server) Fail(name string, errors ...*configpb.TerraformError) {
	s.locked(func() {
		d := s.deployments[name]
		r := s.revise(d)
		r.State, r.ErrorCode, r.TfErrors = configpb.Revision_FAILED, configpb.Revision_APPLY_BUILD_RUN_FAILED, errors[:min(len(errors), 10)]
		r.ErrorLogs, d.ErrorCode = r.GetLogs()+"/tf-error.ndjson", configpb.Deployment_REVISION_FAILED
		s.end(d, configpb.Deployment_FAILED, status.New(codes.Aborted, "the revision failed"))
	})
}

// HoldRevisions makes each new operation wait for Step, Succeed or Fail before it makes its revision.
func (s *Server) HoldRevisions() { s.locked(func() { s.held = true }) }

// Reject fails a held operation before it has made a revision, and leaves the deployment in a state.
func (s *Server) Reject(name string, state configpb.Deployment_State, message string) {
	s.locked(func() { s.end(s.deployments[name], state, status.New(codes.FailedPrecondition, message)) })
}

// Edit changes a deployment in place, to lock, label or suspend it.
func (s *Server) Edit(name string, edit func(*configpb.Deployment)) {
	s.locked(func() {
		d := s.deployments[name]
		edit(d.Deployment)
		d.UpdateTime = s.now()
	})
}

// Delete removes a deployment with its revisions.
func (s *Server) Delete(name string) { s.locked(func() { delete(s.deployments, name) }) }

// Deployment returns a copy of a deployment, or nil, and how many revisions it has.
func (s *Server) Deployment(name string) (copied *configpb.Deployment, revisions int) {
	s.locked(func() {
		if d := s.deployments[name]; d != nil {
			copied, revisions = proto.CloneOf(d.Deployment), len(d.revisions)
		}
	})
	return copied, revisions
}

// SetUnreachable makes a location's list partial and its other calls unavailable, or ends that.
func (s *Server) SetUnreachable(location string, away bool) {
	s.locked(func() { s.unreachable[Parent(location)] = away })
}

// LimitPages makes every list begin with an empty page, and go on in pages of at most size.
func (s *Server) LimitPages(size int) { s.locked(func() { s.pageLimit = size }) }

// Fault is one call's failure.
type Fault struct {
	Code    codes.Code
	Message string
	// AfterEffect lets the call do its work, so only the answer is lost.
	AfterEffect bool
}

// Break fails the next calls of a method, such as UpdateDeployment, one for each fault.
func (s *Server) Break(method string, faults ...Fault) {
	s.locked(func() { s.faults[method] = append(s.faults[method], faults...) })
}

// OverQuota is what Calls takes to count the calls that a quota refused.
const OverQuota = "over quota"

// Calls counts the calls of some methods.
func (s *Server) Calls(methods ...string) (count int) {
	s.locked(func() {
		for _, method := range methods {
			count += s.calls[method]
		}
	})
	return count
}
