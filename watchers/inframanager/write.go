package inframanager

import (
	"context"
	"errors"
	"fmt"

	"cloud.google.com/go/config/apiv1/configpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const writeAttempts = 3

// writable refuses unless the deployment is at rest and unlocked. rollcall never unlocks one.
func (s snapshot) writable() error {
	switch lock := s.full.GetLockState(); {
	case lock != configpb.Deployment_UNLOCKED && lock != configpb.Deployment_LOCK_STATE_UNSPECIFIED:
		return watchers.Refuse("%s is locked (%s), as someone may be editing its state file: have them run `gcloud infra-manager deployments unlock`.", s.id, lock)
	case s.state != configpb.Deployment_ACTIVE && s.state != configpb.Deployment_FAILED:
		return watchers.Refuse("%s is %s, and Terraform cannot be interrupted: wait until it is ACTIVE or FAILED.", s.id, s.state)
	}
	return nil
}

// readToWrite waits for the mutation quota before it reads, so that no such wait
// comes between the read and the write. Its errors are refusals or watchers.ErrNotFound.
func (p *platform) readToWrite(ctx context.Context, w rollout.Workload) (snapshot, error) {
	l, err := p.locate(w)
	if err != nil {
		return snapshot{}, err
	}
	if l.writes.Wait(ctx) != nil {
		return snapshot{}, watchers.Refuse("Nothing was changed: rollcall has spent its share of the mutation quota in %s. Try again in a minute.", l.id)
	}
	s, err := p.read(ctx, w)
	if err != nil && !errors.Is(err, watchers.ErrNotFound) {
		err = watchers.Refuse("Nothing was changed: %v.", err)
	}
	return s, err
}

// write sends s.full, marked as rollcall's, and returns the name of the operation.
// It creates the deployment if it was never read. As gcloud does, an update sends
// the whole deployment with no mask.
func (l *location) write(ctx context.Context, s snapshot, requestID, by string) (string, error) {
	defer l.pollSoon()
	marks := map[string]string{annotationPrefix + requestKey: requestID, annotationPrefix + byKey: by, annotationPrefix + afterKey: newest(s.revisions).id}
	s.full.Annotations = overlaid(s.full.GetAnnotations(), marks)
	unsure := false
	op, err := backoff.Retry(ctx, func() (op *longrunningpb.Operation, err error) {
		if s.created.IsZero() {
			op, err = l.api.CreateDeployment(ctx, &configpb.CreateDeploymentRequest{Parent: l.name, DeploymentId: s.id, Deployment: s.full, RequestId: requestID})
		} else {
			op, err = l.api.UpdateDeployment(ctx, &configpb.UpdateDeploymentRequest{Deployment: s.full, RequestId: requestID})
		}
		if status.Code(err) != codes.Unavailable {
			return op, backoff.Permanent(err)
		}
		unsure = true
		return nil, err
	}, backoff.WithMaxTries(writeAttempts))
	if err == nil {
		return op.GetName(), nil
	}
	var answer interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &answer) {
		return "", err
	}
	code := answer.GRPCStatus().Code()
	reason := fmt.Sprintf("%s: %s", code, oneLine(newRedactor(s.full.GetTerraformBlueprint(), s.revisions).text(answer.GRPCStatus().Message()), 300))
	switch {
	case unsure: // An earlier attempt may have got through, whatever the last one says.
	case code == codes.Aborted || code == codes.NotFound || code == codes.AlreadyExists:
		return "", watchers.ErrMoved
	case code == codes.PermissionDenied || code == codes.Unauthenticated:
		return "", watchers.Refuse("Nothing was changed: rollcall's account needs roles/config.admin, and roles/iam.serviceAccountUser on %s.", account(s.full.GetServiceAccount()))
	case code == codes.ResourceExhausted:
		return "", watchers.Refuse("Nothing was changed: a quota in %s is spent (%s). Try again in a minute, or raise it.", l.id, reason)
	case code == codes.InvalidArgument || code == codes.FailedPrecondition:
		return "", watchers.Refuse("Nothing was changed: Infrastructure Manager declined (%s).", reason)
	}
	return "", fmt.Errorf("no sure answer from Infrastructure Manager (%s)", reason)
}
