package kubernetes

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	fieldManager    = "rollcall"
	causeAnnotation = "kubernetes.io/change-cause"
	actorAnnotation = ownPrefix + "actor"
	// templateAnnotation holds the id of the template that rollcall last wrote, and for whom.
	templateAnnotation = ownPrefix + "template"
	causeSuffix        = " with rollcall"
	maxNote            = 500
)

// notes are the annotations that say who made a change and why. Most workloads have none.
type notes map[string]string

func notesIn(annotations map[string]string) (found notes) {
	for _, key := range []string{causeAnnotation, actorAnnotation, ownPrefix + "commit-url", ownPrefix + "commit-time", ownPrefix + "pipeline-url"} {
		if value := annotations[key]; value != "" {
			if found == nil {
				found = notes{}
			}
			found[key] = value
		}
	}
	return found
}

// notesOn returns an object's notes, without those that rollcall wrote for another template than t.
func notesOn(m metav1.Object, t template) notes {
	found := notesIn(m.GetAnnotations())
	if id, actor, ok := strings.Cut(m.GetAnnotations()[templateAnnotation], " "); ok && id != t.id() {
		maps.DeleteFunc(found, func(key, value string) bool {
			return key == actorAnnotation && value == actor || key == causeAnnotation && strings.HasSuffix(value, causeSuffix)
		})
	}
	return found
}

// authorship is what a workload says of who wrote its template.
type authorship struct {
	// tool is the field manager that last wrote to the template, and at is when it last wrote anything.
	tool string
	at   time.Time
	// notes are on the workload, and templateNotes in its template.
	notes, templateNotes notes
	owner                *rollout.Owner
}

func authorshipOf(m metav1.Object, spec corev1.PodTemplateSpec, t template) authorship {
	a := authorship{notes: notesOn(m, t), templateNotes: notesIn(spec.Annotations), owner: ownerOf(m)}
	size := 0
	for _, entry := range m.GetManagedFields() {
		if entry.Subresource != "" || entry.Time == nil || entry.FieldsV1 == nil {
			continue
		}
		fields := entry.FieldsV1.GetRawString()
		wrote := strings.Contains(fields, `"f:template"`)
		if entry.Manager == fieldManager {
			// A rollback that only removes fields leaves rollcall owning none of the template.
			wrote = strings.HasPrefix(m.GetAnnotations()[templateAnnotation], t.id())
		}
		// Times are whole seconds. Within one, a small edit most likely followed the large one.
		if wrote && (entry.Time.After(a.at) || entry.Time.Time.Equal(a.at) && a.tool != fieldManager && (len(fields) < size || entry.Manager == fieldManager)) {
			a.tool, a.at, size = entry.Manager, entry.Time.Time, len(fields)
		}
	}
	return a
}

// The kinds of owner that have a remedy of their own.
const (
	helmRelease       = "Helm release"
	argoApplication   = "Argo CD application"
	fluxKustomization = "Flux Kustomization"
	fluxHelmRelease   = "Flux HelmRelease"
)

// ownerOf looks for the outermost system that would undo a change. Marks of
// Helm are weakest, since operators and Flux drive Helm too.
func ownerOf(m metav1.Object) *rollout.Owner {
	if controller := metav1.GetControllerOfNoCopy(m); controller != nil {
		return &rollout.Owner{Kind: controller.Kind, Name: controller.Name, Reconciles: true}
	}
	annotations, labels := m.GetAnnotations(), m.GetLabels()
	application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	application = cmp.Or(application, labels["argocd.argoproj.io/instance"])
	for _, entry := range m.GetManagedFields() {
		// Charts set this label too, so it counts only where Argo CD has written.
		if strings.HasPrefix(entry.Manager, "argocd-") {
			application = cmp.Or(application, labels["app.kubernetes.io/instance"])
		}
	}
	for _, owner := range []rollout.Owner{
		{Kind: argoApplication, Name: application, Reconciles: true},
		{Kind: fluxHelmRelease, Name: labels["helm.toolkit.fluxcd.io/name"], Reconciles: true},
		{Kind: fluxKustomization, Name: labels["kustomize.toolkit.fluxcd.io/name"], Reconciles: true},
		{Kind: helmRelease, Name: annotations["meta.helm.sh/release-name"]},
	} {
		if owner.Name != "" {
			return &owner
		}
	}
	return nil
}

// originOf credits r with the notes that were written for it. Kubernetes carries
// annotations into later revisions, so one that previous had too is left out.
func originOf(r, previous revision, tool string) rollout.Origin {
	credited := notes{}
	credit := func(now, before notes) {
		for key, value := range now {
			if value != before[key] {
				credited[key] = value
			}
		}
	}
	// An undo brings back the notes of the revision's first turn.
	if !r.restored {
		credit(r.notes, previous.notes)
		credit(r.templateNotes, previous.templateNotes)
	}
	if tool == fieldManager {
		credited = notes{actorAnnotation: r.notes[actorAnnotation], causeAnnotation: r.notes[causeAnnotation]}
	}
	origin := watchers.Lookup(func(key string) string { return credited[ownPrefix+key] }).Origin()
	origin.Tool, origin.Note = tool, safeNote(credited[causeAnnotation])
	return origin
}

var plainWord = regexp.MustCompile(`^[\w./][\w./-]*$`)

// safeNote cuts a command line, as kubectl --record writes it, before the first
// word that could hold a value.
func safeNote(note string) string {
	words := strings.Fields(note)
	if len(words) > 0 && (strings.Contains(note, " --record") || strings.HasPrefix(path.Base(words[0]), "kubectl")) {
		for i, word := range words {
			if !plainWord.MatchString(word) {
				words = append(words[:i], "…")
				break
			}
		}
	}
	return clip(strings.Join(words, " "), maxNote)
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
