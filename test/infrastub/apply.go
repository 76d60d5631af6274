package infrastub

import (
	"fmt"
	"strings"

	"cloud.google.com/go/config/apiv1/configpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/google/uuid"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

type deployment struct {
	*configpb.Deployment
	revisions []*configpb.Revision
	running   *operation
}

type operation struct {
	name     string
	about    *configpb.OperationMetadata
	revision *configpb.Revision
	// One of result and failure is set once it is done.
	result  *configpb.Deployment
	failure *status.Status
}

func (op *operation) encode() (*longrunningpb.Operation, error) {
	about, err := anypb.New(op.about)
	encoded := &longrunningpb.Operation{Name: op.name, Metadata: about, Done: op.about.GetEndTime() != nil}
	if op.failure != nil {
		encoded.Result = &longrunningpb.Operation_Error{Error: op.failure.Proto()}
	} else if op.result != nil && err == nil {
		response := &longrunningpb.Operation_Response{}
		response.Response, err = anypb.New(op.result)
		encoded.Result = response
	}
	return encoded, err
}

// begin stores a deployment, new or changed, and starts its operation.
func (s *Server) begin(next *configpb.Deployment) *operation {
	now, verb := s.now(), "update"
	next.State, next.UpdateTime, next.ErrorCode, next.StateDetail = configpb.Deployment_UPDATING, now, 0, ""
	d := s.deployments[next.GetName()]
	if d == nil {
		d, verb = &deployment{}, "create"
		s.deployments[next.GetName()] = d
		next.State, next.CreateTime, next.LockState, next.TfVersion = configpb.Deployment_CREATING, now, configpb.Deployment_UNLOCKED, "1.5.7"
	}
	parent, _, _ := strings.Cut(next.GetName(), "/deployments/")
	d.Deployment, d.running = next, &operation{
		name: parent + "/operations/operation-" + uuid.NewString(),
		about: &configpb.OperationMetadata{
			CreateTime: now, Target: next.GetName(), Verb: verb, ApiVersion: "v1",
			ResourceMetadata: &configpb.OperationMetadata_DeploymentMetadata{DeploymentMetadata: &configpb.DeploymentOperationMetadata{}},
		},
	}
	s.operations = append(s.operations, d.running)
	if !s.held {
		s.revise(d)
	}
	return d.running
}

// revise returns the running operation's revision, which it makes if there is none yet.
func (s *Server) revise(d *deployment) *configpb.Revision {
	if d.running.revision == nil {
		now, action := s.now(), configpb.Revision_UPDATE
		if d.GetState() == configpb.Deployment_CREATING {
			action = configpb.Revision_CREATE
		}
		d.running.revision = &configpb.Revision{
			Name: fmt.Sprintf("%s/revisions/r-%d", d.GetName(), len(d.revisions)), CreateTime: now, UpdateTime: now,
			Blueprint: &configpb.Revision_TerraformBlueprint{TerraformBlueprint: proto.CloneOf(d.GetTerraformBlueprint())},
			Action:    action, State: configpb.Revision_APPLYING, Build: uuid.NewString(),
			Logs:           fmt.Sprintf("gs://blueprint-config/r-%d/logs", len(d.revisions)),
			ServiceAccount: d.GetServiceAccount(), TfVersion: d.GetTfVersion(), TfVersionConstraint: d.GetTfVersionConstraint(),
		}
		d.revisions, d.UpdateTime = append(d.revisions, d.running.revision), now
	}
	return d.running.revision
}

// end finishes the running operation, with a failure or none.
func (s *Server) end(d *deployment, state configpb.Deployment_State, failure *status.Status) {
	op, now := d.running, s.now()
	d.running, d.State, d.UpdateTime = nil, state, now
	if op.revision != nil {
		op.revision.UpdateTime, d.LatestRevision = now, op.revision.GetName()
	}
	op.about.EndTime, op.result, op.failure = now, proto.CloneOf(d.Deployment), failure
}
