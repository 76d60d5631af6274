package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/tools"
)

// population is so many copies of a specimen, dealt round so many namespaces.
type population struct {
	specimen           string
	copies, namespaces int
}

// fleet is 5,000 Deployments, with 10,000 pods.
var fleet = population{typical, 5000, 50}

func (p population) name(i int) string      { return nameOf(p.specimen, i) }
func (p population) namespace(i int) string { return namespaceOf(i % p.namespaces) }
func (p population) target(i int) string    { return p.namespace(i) + "/" + p.name(i) }

// setImage begins a rollout of copy i.
func (p population) setImage(ctx context.Context, c *kubetest.Cluster, i int, image string) error {
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":%q}]`, image)
	_, err := c.Apps.Deployments(p.namespace(i)).Patch(ctx, p.name(i), types.JSONPatchType, patch, metav1.PatchOptions{})
	return err
}

// startCluster starts a control plane that holds the populations. Only a live one has controllers and pods.
// The copies go straight into etcd, as from a backup: the API server would take minutes to admit them.
func (l *lab) startCluster(ctx context.Context, live bool, populations ...population) (c *kubetest.Cluster, err error) {
	if l.specimens == nil {
		if l.specimens, err = growSpecimens(ctx); err != nil {
			return nil, err
		}
	}
	if c, err = kubetest.Start(ctx, kubetest.Options{NoControllers: true}); err != nil {
		return nil, err
	}
	for _, p := range populations {
		err = errors.Join(err, l.populate(ctx, c, p, live))
	}
	if err == nil && live {
		err = c.StartControllers(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (t *trial) cluster(live bool, populations ...population) (*kubetest.Cluster, error) {
	c, err := t.startCluster(t.ctx, live, populations...)
	if err == nil {
		t.atEnd(func() { _ = c.Stop() }) // It fails only to remove a temporary folder.
	}
	return c, err
}

var uidPattern = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

func (l *lab) populate(ctx context.Context, c *kubetest.Cluster, p population, live bool) error {
	original := slices.DeleteFunc(slices.Clone(l.specimens[p.specimen]), func(e entry) bool {
		return !live && (bytes.HasPrefix(e.Key, []byte("/registry/pods/")) || bytes.HasPrefix(e.Key, []byte("/registry/replicasets/")))
	})
	if live {
		for i := range p.namespaces {
			if err := c.CreateNamespace(ctx, namespaceOf(i)); err != nil {
				return err
			}
		}
	}
	// A copy's UIDs begin with its number, and its pods are on nodes that the kubelet stand-in leaves alone.
	const uidMark = "uid-mark"
	for i, e := range original {
		value := uidPattern.ReplaceAllFunc(e.Value, func(uid []byte) []byte { return append([]byte(uidMark), uid[len(uidMark):]...) })
		for _, node := range kubetest.Nodes {
			value = bytes.ReplaceAll(value, []byte(node), bytes.Replace([]byte(node), []byte("node"), []byte("host"), 1))
		}
		original[i].Value = value
	}
	var batch []entry
	for i, weight := 0, 0; i < p.copies; i++ {
		rename := func(b []byte) []byte {
			b = bytes.ReplaceAll(b, []byte(p.name(0)), []byte(p.name(i)))
			b = bytes.ReplaceAll(b, []byte(p.namespace(0)), []byte(p.namespace(i)))
			return bytes.ReplaceAll(b, []byte(uidMark), fmt.Appendf(nil, "%08x", i))
		}
		for _, e := range original {
			batch, weight = append(batch, entry{rename(e.Key), rename(e.Value)}), weight+len(e.Value)
		}
		if len(batch) >= maxBatch || weight >= maxBatchBytes || i == p.copies-1 {
			if err := etcd(c.EtcdURL()).put(ctx, batch); err != nil {
				return err
			}
			batch, weight = nil, 0
		}
	}
	// The API server's cache must catch up before anything is timed against it.
	return tools.Poll(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		resource := string(bytes.Split(original[0].Key, []byte("/"))[2])
		last := p.copies - 1
		return c.Apps.RESTClient().Get().Namespace(p.namespace(last)).Resource(resource).Name(p.name(last)).Param("resourceVersion", "0").Do(ctx).Error()
	})
}
