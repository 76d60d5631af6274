package kubetest

import (
	"slices"
	"strings"
)

// Behaviour is what the [Kubelet] makes a container do. In order of precedence it comes from
// [Kubelet.SetPodBehaviour], [Kubelet.SetBehaviour], the pod's [BehaviourAnnotation], or a word in
// the container's image tag, as in "shop/web:v2-crash".
type Behaviour string

// The behaviours, each with the word that selects it.
const (
	// Healthy starts and becomes ready. It is the default.
	Healthy Behaviour = "healthy"
	// Crash exits 1 without becoming ready, is restarted, exits again and enters CrashLoopBackOff.
	Crash Behaviour = "crash"
	// OOM is Crash with the reason OOMKilled and exit code 137.
	OOM Behaviour = "oom"
	// BadImage goes from ErrImagePull to ImagePullBackOff.
	BadImage Behaviour = "pull"
	// MissingSecret waits with CreateContainerConfigError.
	MissingSecret Behaviour = "config"
	// FailingInit makes the pod's first init container crash. As a word in a tag it also makes the
	// builders and SetImage add an init container, if there is none.
	FailingInit Behaviour = "init"
	// FailingProbe runs, is never ready, and causes Warning Events with the reason Unhealthy.
	FailingProbe Behaviour = "probe"
	// Unschedulable keeps the pod off every node.
	Unschedulable Behaviour = "unschedulable"
	// Hold stays in ContainerCreating until it is given another behaviour: see [Kubelet.Release].
	Hold Behaviour = "hold"
)

// BehaviourAnnotation on a pod template gives the behaviour of its first container.
const BehaviourAnnotation = "kubetest/behaviour"

var behaviours = []Behaviour{
	Healthy, Crash, OOM, BadImage, MissingSecret, FailingInit, FailingProbe, Unschedulable, Hold,
}

func tagBehaviour(image string) Behaviour {
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	for word := range strings.FieldsFuncSeq(tag, func(r rune) bool { return strings.ContainsRune("-._", r) }) {
		if slices.Contains(behaviours, Behaviour(word)) {
			return Behaviour(word)
		}
	}
	return Healthy
}
