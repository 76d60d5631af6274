package kubernetes

import appsv1 "k8s.io/api/apps/v1"

// kind is one of the three kinds of workload, by its name in rollout.Workload.
type kind string

const (
	deployment  kind = "deployment"
	statefulSet kind = "statefulset"
	daemonSet   kind = "daemonset"
)

var kinds = map[kind]struct{ title, short string }{
	deployment:  {"Deployment", "deploy"},
	statefulSet: {"StatefulSet", "sts"},
	daemonSet:   {"DaemonSet", "ds"},
}

func (k kind) title() string { return kinds[k].title }

func (k kind) resource() resource { return resource{appsv1.GroupName, string(k) + "s"} }

// revisions is where the kind keeps its history.
func (k kind) revisions() resource {
	if k == deployment {
		return replicaSets
	}
	return controllerRevisions
}

// kindWords maps every spelling that kubectl accepts to its kind.
func kindWords() map[string]string {
	words := map[string]string{}
	for k, names := range kinds {
		for _, word := range []string{string(k), k.resource().name, names.short} {
			words[word] = string(k)
			words[word+"."+appsv1.GroupName] = string(k)
		}
	}
	return words
}
