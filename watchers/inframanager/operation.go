package inframanager

import (
	"cmp"
	"context"
	"path"
	"time"

	"cloud.google.com/go/config/apiv1/configpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
)

// maxOperationPages bounds the search of a location's operations.
const maxOperationPages = 8

// operation is a long-running one with its metadata. The zero value stands for none.
type operation struct {
	*longrunningpb.Operation
	about *configpb.OperationMetadata
}

func unpack(op *longrunningpb.Operation) operation {
	about := &configpb.OperationMetadata{}
	_ = op.GetMetadata().UnmarshalTo(about) // One with other metadata has no target, so it is never matched.
	return operation{op, about}
}

func (o operation) running() bool { return o.Operation != nil && !o.GetDone() }

func (o operation) began() time.Time { return o.about.GetCreateTime().AsTime() }

var steps = map[configpb.DeploymentOperationMetadata_DeploymentStep]string{
	configpb.DeploymentOperationMetadata_VALIDATING_REPOSITORY:    "validating the repository",
	configpb.DeploymentOperationMetadata_PREPARING_STORAGE_BUCKET: "preparing the artifacts bucket",
	configpb.DeploymentOperationMetadata_DOWNLOADING_BLUEPRINT:    "downloading the blueprint",
	configpb.DeploymentOperationMetadata_RUNNING_TF_INIT:          "running terraform init",
	configpb.DeploymentOperationMetadata_RUNNING_TF_PLAN:          "running terraform plan",
	configpb.DeploymentOperationMetadata_RUNNING_QUOTA_VALIDATION: "validating quotas",
	configpb.DeploymentOperationMetadata_RUNNING_TF_APPLY:         "running terraform apply",
}

// note says how far an apply has come.
func (o operation) note() string {
	return cmp.Or(steps[o.about.GetDeploymentMetadata().GetStep()], "applying the blueprint")
}

func (l *location) readOperation(ctx context.Context, name string) (operation, error) {
	op, err := l.operations.GetOperation(ctx, &longrunningpb.GetOperationRequest{Name: name})
	return unpack(op), err
}

// findOperation returns a deployment's latest operation. Nothing needs to have
// been stored, so an operation is followed through a restart, whoever began it.
func (l *location) findOperation(ctx context.Context, d deployment) (latest operation, err error) {
	read := 0
	err = pages(func(token string) (string, error) {
		page, err := l.operations.ListOperations(ctx, &longrunningpb.ListOperationsRequest{Name: l.name, PageSize: 2 * pageSize, PageToken: token})
		for _, listed := range page.GetOperations() {
			op := unpack(listed)
			// A target may name its project by number.
			collection, id := path.Split(op.about.GetTarget())
			if id == d.id && path.Base(collection) == "deployments" && op.began().After(latest.began()) {
				latest = op
			}
		}
		if read++; read == maxOperationPages {
			return "", err
		}
		return page.GetNextPageToken(), err
	})
	return latest, err
}

// follow returns a deployment's latest operation, given what the last look found.
// It searches at most once for each change of the deployment.
func (l *location) follow(ctx context.Context, d deployment, last look) (operation, error) {
	unchanged := last.stamp == d.stamp
	if last.operation != "" {
		if op, err := l.readOperation(ctx, last.operation); err == nil && (op.running() || unchanged) {
			return op, nil
		}
	} else if unchanged && last.searched {
		return operation{}, nil
	}
	return l.findOperation(ctx, d)
}
