package kubetest

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CrashLogLine is the last line in the log of a container that crashed.
const CrashLogLine = "fatal: cannot connect to the database: connection refused"

// logHandler serves the endpoint behind pods/log, with the options previous, tailLines and limitBytes.
func (k *Kubelet) logHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		pod, err := k.core.Pods(r.PathValue("namespace")).Get(r.Context(), r.PathValue("pod"), metav1.GetOptions{})
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		lines, err := containerLog(pod, r.PathValue("container"), r.FormValue("previous") == "true")
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if n, err := strconv.Atoi(r.FormValue("tailLines")); err == nil {
			lines = lines[max(0, len(lines)-n):]
		}
		text := strings.Join(append(lines, ""), "\n")
		if n, err := strconv.Atoi(r.FormValue("limitBytes")); err == nil {
			text = text[:min(n, len(text))]
		}
		_, _ = io.WriteString(w, text)
	})
	return mux
}

// containerLog picks the run that a kubelet would: a container waiting to restart shows its last one.
func containerLog(pod *corev1.Pod, name string, previous bool) ([]string, error) {
	all := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	i := slices.IndexFunc(all, func(s corev1.ContainerStatus) bool { return s.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("container %q in pod %q is not available", name, pod.Name)
	}
	status := all[i]
	run := status.State
	if previous || run.Waiting != nil {
		run = status.LastTerminationState
	}
	lines := []string{"starting " + status.Image, "loading configuration"}
	switch {
	case run.Running != nil:
		return append(lines, "listening on :8080"), nil
	case run.Terminated != nil && run.Terminated.Reason == "Error":
		return append(lines, CrashLogLine), nil
	case run.Terminated != nil:
		return lines, nil
	case previous:
		return nil, fmt.Errorf("previous terminated container %q in pod %q not found", name, pod.Name)
	}
	return nil, fmt.Errorf("container %q in pod %q is waiting to start: %s", name, pod.Name, status.State.Waiting.Reason)
}
