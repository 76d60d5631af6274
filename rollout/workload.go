// Package rollout is rollcall's vocabulary: workloads, rollouts, their states,
// and the events and subjects that carry them on NATS. It imports only the
// standard library, and is all that a Go subscriber needs from rollcall.
package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
)

// Workload names something that is rolled out. It is comparable, so it can key a map.
type Workload struct {
	Cluster   string `json:"cluster"`
	Platform  string `json:"platform"`
	Namespace string `json:"namespace"`
	// Kind is lower case: deployment, statefulset, daemonset, job.
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// String returns cluster/namespace/kind/name, which commands accept as a target.
func (w Workload) String() string {
	return w.Place() + "/" + w.Kind + "/" + w.Name
}

// Place returns cluster/namespace, or the cluster alone where there is no namespace.
func (w Workload) Place() string {
	if w.Namespace == "" {
		return w.Cluster
	}
	return w.Cluster + "/" + w.Namespace
}

// Digest returns 32 hexadecimal digits that stand for the workload's full name.
func (w Workload) Digest() string {
	return Digest(w.Cluster, w.Namespace, w.Kind, w.Name)
}

// Digest hashes parts to 32 hexadecimal digits. Where one part ends and the
// next begins is part of what is hashed.
func Digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write([]byte(strconv.Itoa(len(part)) + ":" + part))
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// ID identifies a rollout by 32 hexadecimal digits.
type ID string

// WorkloadDigits is how many leading digits an ID shares with its workload's
// Digest. They lead from an ID to its workload without an index of all rollouts.
const WorkloadDigits = 3

// NewID derives an ID from the platform's own identifiers, so the same rollout
// gets the same ID whoever sees it, and whenever.
func NewID(w Workload, platformIDs ...string) ID {
	workload := w.Digest()
	return ID(workload[:WorkloadDigits] + Digest(append([]string{workload}, platformIDs...)...)[WorkloadDigits:])
}

// Short returns the first eight digits, which every command accepts.
func (id ID) Short() string {
	return string(id[:min(len(id), 8)])
}
