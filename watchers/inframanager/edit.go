package inframanager

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/config/apiv1/configpb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall/rollcall/watchers"
)

// maxEdits is how many edits a deployment's annotation remembers.
const maxEdits = 50

// Survey implements watchers.Editor.
func (p *platform) Survey(ctx context.Context, e watchers.Edit) (watchers.Standing, error) {
	l, err := p.locateEdit(e)
	if err != nil {
		return watchers.Standing{}, err
	}
	s, err := p.read(ctx, e.Target)
	if err != nil && !errors.Is(err, watchers.ErrNotFound) {
		return watchers.Standing{}, err
	}
	standing := watchers.Standing{Platform: platformName, Gone: s.full == nil, Base: s.base(), Labels: s.labels}
	if !standing.Gone {
		standing.Life = s.version().Life
	}
	after, landed := s.edit(e.ID)
	if standing.Landed = landed; landed && after == newest(s.revisions).id {
		// With no revision yet, only the operation can say how the edit fares.
		if e.Receipt != "" {
			s.operation, err = l.readOperation(ctx, e.Receipt)
		} else {
			s.operation, err = l.findOperation(ctx, s.deployment)
		}
		if err != nil {
			return standing, l.explain(err)
		}
		if f, failed := s.failedOutright(); failed {
			standing.Fault = f.cause(s.place, newRedactor(s.full.GetTerraformBlueprint(), s.revisions)).String()
		}
	}
	applied := s.state == configpb.Deployment_ACTIVE && newest(s.revisions).GetState() == configpb.Revision_APPLIED
	standing.Steady = applied && !s.operation.running() && standing.Fault == ""
	if landed || e.Apply == nil && e.Undo == "" {
		return standing, nil
	}
	wanted, err := s.edited(e)
	if err != nil {
		return standing, err
	}
	// What is unpinned may have moved, so it is always applied.
	standing.Needed = !applied || !proto.Equal(wanted, s.full) || unpinned(wanted.GetTerraformBlueprint()) != "" ||
		!proto.Equal(wanted.GetTerraformBlueprint(), newest(s.revisions).GetTerraformBlueprint())
	standing.Rolls = standing.Needed
	if standing.Needed && !standing.Gone && !s.applying() {
		return standing, s.writable()
	}
	return standing, nil
}

// Edit implements watchers.Editor. The edit's ID is the request id, and the receipt is the operation's name.
func (p *platform) Edit(ctx context.Context, e watchers.Edit) (string, error) {
	l, err := p.locateEdit(e)
	if err != nil {
		return "", err
	}
	requestID, err := uuid.Parse(e.ID)
	if err != nil || e.Apply == nil && e.Undo == "" {
		return "", watchers.Refuse("the edit is damaged: it needs an id, and something to apply or undo")
	}
	s, err := p.readToWrite(ctx, e.Target)
	if err != nil && !errors.Is(err, watchers.ErrNotFound) {
		return "", err
	}
	if _, landed := s.edit(e.ID); landed {
		return "", nil
	}
	if s.base() != e.Base {
		return "", watchers.ErrMoved
	}
	if s.full != nil {
		if err := s.writable(); err != nil {
			return "", err
		}
	}
	if s.full, err = s.edited(e); err != nil {
		return "", err
	}
	edits := append(strings.Fields(s.annotations[editsKey]), e.ID+":"+newest(s.revisions).id)
	s.full.Annotations = overlaid(s.full.GetAnnotations(), map[string]string{annotationPrefix + editsKey: strings.Join(edits[max(len(edits)-maxEdits, 0):], " ")})
	s.id = e.Target.Name
	return l.write(ctx, s, requestID.String(), e.By)
}

func (p *platform) locateEdit(e watchers.Edit) (*location, error) {
	if e.Image != "" || e.Patch != nil || e.Count != nil || e.Remove || e.Object != "" {
		return nil, watchers.Refuse("an Infrastructure Manager deployment can only be applied: give the step an apply with its terraformBlueprint")
	}
	l, err := p.locate(e.Target)
	if err != nil {
		return nil, watchers.Refuse("%s cannot be a deployment here: name it LOCATION/deployment/NAME, with one of the cluster's locations and a lower-case name", e.Target)
	}
	return l, nil
}

// base is empty for a deployment that does not exist. Every update makes a revision or leaves a mark.
func (s snapshot) base() string {
	if s.full == nil {
		return ""
	}
	return s.salted(newest(s.revisions).id, s.annotations[requestKey], fingerprint(s.full.GetTerraformBlueprint()))
}

// edit returns the revision that was the newest when an edit landed.
func (d deployment) edit(id string) (after string, landed bool) {
	for mark := range strings.FieldsSeq(d.annotations[editsKey]) {
		if after, landed = strings.CutPrefix(mark, id+":"); landed {
			return after, true
		}
	}
	return "", false
}

var (
	// settable are the fields of a deployment that are not output only.
	settable = []string{
		"terraformBlueprint", "serviceAccount", "labels", "annotations", "artifactsGcsBucket", "importExistingResources",
		"workerPool", "tfVersionConstraint", "quotaValidation", "providerConfig",
	}
	// fieldFault is the part of a decoding error that cannot be a value.
	fieldFault = regexp.MustCompile(`unknown field "\w+"`)
)

// edited returns the deployment as an edit would leave it. Each field that is
// given replaces the one there, except that labels and annotations are added.
func (s snapshot) edited(e watchers.Edit) (*configpb.Deployment, error) {
	if e.Undo != "" {
		return s.undone(e.Undo)
	}
	given, wanted := &configpb.Deployment{}, &configpb.Deployment{}
	if err := protojson.Unmarshal(e.Apply, given); err != nil {
		return nil, watchers.Refuse("%s", strings.TrimSuffix("apply is not a Deployment as the REST API writes one: "+fieldFault.FindString(err.Error()), ": "))
	}
	proto.Merge(wanted, s.full)
	for field, value := range given.ProtoReflect().Range {
		if !slices.Contains(settable, field.JSONName()) {
			return nil, watchers.Refuse("apply cannot set %s: keep to %s", field.JSONName(), strings.Join(settable, ", "))
		}
		wanted.ProtoReflect().Set(field, value)
	}
	wanted.Labels, wanted.Annotations = overlaid(s.labels, given.GetLabels()), overlaid(s.full.GetAnnotations(), given.GetAnnotations())
	if wanted.GetTerraformBlueprint().GetSource() == nil || wanted.GetServiceAccount() == "" {
		return nil, watchers.Refuse("apply lacks what a deployment needs: give serviceAccount, and terraformBlueprint with gcsSource or gitSource")
	}
	return wanted, nil
}

// undone returns the deployment as the last revision applied before an edit had it.
func (s snapshot) undone(id string) (*configpb.Deployment, error) {
	after, landed := s.edit(id)
	if !landed {
		return nil, watchers.Refuse("the deployment no longer records the change to undo: roll it back with --to")
	}
	before := s.revisions[:slices.IndexFunc(s.revisions, func(r revision) bool { return r.id == after })+1]
	for _, r := range slices.Backward(before) {
		if r.GetState() != configpb.Revision_APPLIED {
			continue
		}
		if err := r.repeatable(); err != nil {
			return nil, err
		}
		wanted := proto.CloneOf(s.full)
		wanted.Blueprint = &configpb.Deployment_TerraformBlueprint{TerraformBlueprint: r.GetTerraformBlueprint()}
		if r.GetServiceAccount() != "" {
			wanted.ServiceAccount = new(r.GetServiceAccount())
		}
		if r.GetTfVersionConstraint() != wanted.GetTfVersionConstraint() {
			wanted.TfVersionConstraint = new(r.GetTfVersionConstraint())
		}
		return wanted, nil
	}
	return nil, watchers.Refuse("%s had no applied revision before the change, and rollcall deletes no deployment: delete it with gcloud if it is not wanted", s.id)
}

func overlaid(under, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, under)
	maps.Copy(all, over)
	return all
}
