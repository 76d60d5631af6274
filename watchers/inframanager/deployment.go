package inframanager

import (
	"path"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/config/apiv1/configpb"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// annotationPrefix begins rollcall's own annotations.
const annotationPrefix = "rollcall/"

// Each of rollcall's writes leaves these annotations, so that it is recognised after a restart.
const (
	requestKey = "request-id"
	byKey      = "requested-by"
	// afterKey is the revision that was the newest at the write.
	afterKey = "requested-after"
	// editsKey lists the latest edits of plans, each as ID:REVISION with the revision that it came after.
	editsKey = "edits"
)

// deployment is what is kept of one between polls. It holds no input value.
type deployment struct {
	id string
	stamp
	labels, annotations map[string]string
}

// stamp differs whenever a deployment needs another look.
type stamp struct {
	created, updated time.Time
	state            configpb.Deployment_State
	latest           string
}

func summarize(d *configpb.Deployment) deployment {
	summary := deployment{
		id: path.Base(d.GetName()), labels: d.GetLabels(),
		stamp: stamp{created: d.GetCreateTime().AsTime(), updated: d.GetUpdateTime().AsTime(), state: d.GetState()},
	}
	if latest := d.GetLatestRevision(); latest != "" {
		summary.latest = path.Base(latest)
	}
	for key, value := range d.GetAnnotations() {
		if key, own := strings.CutPrefix(key, annotationPrefix); own {
			if summary.annotations == nil {
				summary.annotations = map[string]string{}
			}
			summary.annotations[key] = value
		}
	}
	return summary
}

func (d deployment) lookup() watchers.Lookup {
	return func(key string) string { return d.annotations[key] }
}

// version counts by the time of the last change, since a deployment has no generation.
func (d deployment) version() watchers.Version {
	return watchers.Version{
		Life:       rollout.Digest(d.id, strconv.FormatInt(d.created.UnixMilli(), 10)),
		Generation: uint64(max(d.updated.UnixMicro(), d.created.UnixMicro(), 1)),
	}
}

// salted hashes parts with the exact time of creation, which is never published.
func (d deployment) salted(parts ...string) string {
	return rollout.Digest(append(parts, d.id, strconv.FormatInt(d.created.UnixNano(), 10))...)
}

func (d deployment) applying() bool {
	return d.state == configpb.Deployment_CREATING || d.state == configpb.Deployment_UPDATING
}

func (d deployment) busy() bool { return d.applying() || d.state == configpb.Deployment_DELETING }

// requestedAfter reports whether rollcall's last write came while a revision was the newest.
func (d deployment) requestedAfter(id string) bool {
	return d.annotations[requestKey] != "" && d.annotations[afterKey] == id
}

// revision is one with its short id, such as r-3. The zero value stands for none.
type revision struct {
	*configpb.Revision
	id string
}

func (r revision) created() time.Time { return r.GetCreateTime().AsTime() }

// number is how people name it: 3 for r-3.
func (r revision) number() string { return strings.TrimPrefix(r.id, "r-") }

func newest(revisions []revision) revision {
	if len(revisions) == 0 {
		return revision{}
	}
	return revisions[len(revisions)-1]
}
