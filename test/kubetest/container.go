package kubetest

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// moment is how long a passing state lasts.
	moment = 100 * time.Millisecond
	// idle is the wait when nothing is due.
	idle = time.Hour

	// A kubelet's defaults.
	probePeriod  = 10 * time.Second
	firstBackOff = 10 * time.Second
	maxBackOff   = 5 * time.Minute
)

// container is the state machine of one container.
type container struct {
	pod       *corev1.Pod
	spec      corev1.Container
	fieldPath string
	init      bool
	status    corev1.ContainerStatus

	behaviour Behaviour
	due       time.Time     // of the next step
	backOff   time.Duration // the last one served
	attempted bool          // whether the kubelet has tried to start it
}

func newContainer(pod *corev1.Pod, spec corev1.Container, field, reason string, due time.Time) *container {
	c := &container{
		pod: pod, spec: spec, due: due,
		fieldPath: fmt.Sprintf("spec.%s{%s}", field, spec.Name), init: field == "initContainers",
		status: corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, Started: new(false)},
	}
	c.wait(reason, "")
	return c
}

// runsOnce tells an ordinary init container from a sidecar or a main container.
func (c *container) runsOnce() bool { return c.init && c.spec.RestartPolicy == nil }

func (c *container) completed() bool {
	return c.status.State.Terminated != nil && c.status.State.Terminated.ExitCode == 0
}

// blocksOthers reports whether the containers after this one must still wait for it.
func (c *container) blocksOthers() bool {
	if c.runsOnce() {
		return !c.completed()
	}
	return c.init && c.status.ContainerID == ""
}

// advance takes one step if it is due. A new behaviour makes it due, so healing skips the back-off.
func (c *container) advance(behaviour Behaviour) []warning {
	interrupted := c.behaviour != "" && c.behaviour != behaviour
	c.behaviour = behaviour
	if !interrupted && time.Now().Before(c.due) {
		return nil
	}
	var next time.Duration
	var warnings []warning
	switch state := c.status.State; {
	case state.Waiting != nil:
		next, warnings = c.stepWaiting()
	case state.Running != nil:
		next, warnings = c.stepRunning()
	default:
		next, warnings = c.stepTerminated()
	}
	c.due = time.Now().Add(next)
	return warnings
}

func (c *container) stepWaiting() (time.Duration, []warning) {
	if c.behaviour == Hold {
		return idle, nil
	}
	c.attempted = true
	switch c.behaviour {
	case BadImage:
		failure := fmt.Sprintf("rpc error: code = NotFound desc = failed to pull and unpack image %[1]q: "+
			"failed to resolve reference %[1]q: %[1]s: not found", c.spec.Image)
		if c.status.State.Waiting.Reason == "ErrImagePull" {
			c.wait("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", c.spec.Image, failure))
			return c.nextBackOff(), c.warn("Failed", "Error: ImagePullBackOff")
		}
		c.wait("ErrImagePull", failure)
		return moment, c.warn("Failed", fmt.Sprintf("Failed to pull image %q: %s", c.spec.Image, failure))
	case MissingSecret:
		failure := fmt.Sprintf("secret %q not found", secretName(c.spec))
		c.wait("CreateContainerConfigError", failure)
		return idle, c.warn("Failed", "Error: "+failure)
	default:
		c.start()
		return 0, nil
	}
}

func (c *container) stepRunning() (time.Duration, []warning) {
	switch {
	case c.behaviour == Crash:
		c.exit(1, "Error")
		return moment, nil
	case c.behaviour == OOM:
		c.exit(137, "OOMKilled")
		return moment, nil
	case c.runsOnce():
		c.exit(0, "Completed")
		c.status.Ready = true
	case c.behaviour == FailingProbe:
		c.status.Ready = false
		return probePeriod, c.warn("Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503")
	default:
		c.status.Ready, c.backOff = true, 0
	}
	return idle, nil
}

// stepTerminated restarts a container at once the first time, and after that with a back-off.
func (c *container) stepTerminated() (time.Duration, []warning) {
	if c.completed() {
		return idle, nil
	}
	c.status.LastTerminationState = c.status.State
	if c.status.RestartCount == 0 || (c.behaviour != Crash && c.behaviour != OOM) {
		c.start()
		return moment, nil
	}
	backOff := c.nextBackOff()
	pod := fmt.Sprintf("%s_%s(%s)", c.pod.Name, c.pod.Namespace, c.pod.UID)
	c.wait("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", backOff, c.spec.Name, pod))
	return backOff, c.warn("BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.spec.Name, pod))
}

func (c *container) wait(reason, message string) {
	c.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

func (c *container) start() {
	if c.status.ContainerID != "" {
		c.status.RestartCount++
	}
	c.status.ContainerID = fmt.Sprintf("containerd://%x", sha256.Sum256([]byte(rand.Text())))
	c.status.ImageID = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(c.spec.Image)))
	c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	c.status.Started = new(true)
}

func (c *container) exit(code int32, reason string) {
	c.status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, ContainerID: c.status.ContainerID,
		StartedAt: c.status.State.Running.StartedAt, FinishedAt: metav1.Now(),
	}}
	c.status.Ready, c.status.Started = false, new(false)
}

func (c *container) nextBackOff() time.Duration {
	c.backOff = min(max(2*c.backOff, firstBackOff), maxBackOff)
	return c.backOff
}

func (c *container) warn(reason, message string) []warning {
	return []warning{{component: "kubelet", fieldPath: c.fieldPath, reason: reason, message: message}}
}

// secretName is the first Secret that the container's environment uses, or a made-up one.
func secretName(spec corev1.Container) string {
	for _, source := range spec.EnvFrom {
		if source.SecretRef != nil {
			return source.SecretRef.Name
		}
	}
	for _, env := range spec.Env {
		if env.ValueFrom != nil && env.ValueFrom.SecretKeyRef != nil {
			return env.ValueFrom.SecretKeyRef.Name
		}
	}
	return "db-credentials"
}
