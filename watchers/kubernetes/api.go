package kubernetes

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	// A list's pages are sized by those before to about pageBytes, which bounds what is in memory untrimmed.
	pageBytes          = 2 << 20
	firstPage, maxPage = 50, 500
	// requestTimeout bounds every request but a watch.
	requestTimeout = 30 * time.Second
	// quiet is how long a connection may be silent before it is pinged, and how long the answer may take.
	quiet = 9 * time.Second
	// The rate lets a thousand rollouts begin at once. The server has limits of its own.
	requestsPerSecond, requestBurst = 500, 2000
)

// resource is a collection on the API server. One that is read as plain JSON has group/version as its group.
type resource struct {
	group, name string
}

var (
	replicaSets         = resource{appsv1.GroupName, "replicasets"}
	controllerRevisions = resource{appsv1.GroupName, "controllerrevisions"}
	pods                = resource{corev1.GroupName, "pods"}
	events              = resource{corev1.GroupName, "events"}
	namespaces          = resource{corev1.GroupName, "namespaces"}
)

// query selects objects. An empty namespace means all.
type query struct {
	resource
	namespace, labels, fields string
	// cached lets the API server answer from its cache, which is quicker and may be stale.
	cached bool
}

func named(r resource, namespace, name string) query {
	return query{resource: r, namespace: namespace, fields: "metadata.name=" + name}
}

// api speaks to the apps and core groups. It has a scheme of its own, because
// client-go's typed clients link in every API group.
type api struct {
	host    string
	clients map[string]*rest.RESTClient
	// untyped is for every other group.
	untyped *rest.RESTClient
	params  runtime.ParameterCodec
}

func newAPI(config *rest.Config) (*api, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(appsv1.AddToScheme(scheme), corev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config.UserAgent = fieldManager
	config.QPS, config.Burst = requestsPerSecond, requestBurst
	config.ContentType = runtime.ContentTypeProtobuf
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.WarningHandlerWithContext = rest.NoWarnings{} // A warning may quote a template.
	// With a dialer of its own the transport is not shared, so it is ours to tune.
	config.Dial = (&net.Dialer{Timeout: quiet, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: quiet, Interval: quiet, Count: 1}}).DialContext
	config.Wrap(func(rt http.RoundTripper) http.RoundTripper {
		pingWhenQuiet(rt)
		return rt
	})
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	a := &api{host: config.Host, clients: map[string]*rest.RESTClient{}, params: runtime.NewParameterCodec(scheme)}
	if address, err := url.Parse(config.Host); err == nil {
		a.host = address.Redacted()
	}
	for root, version := range map[string]schema.GroupVersion{"/apis": appsv1.SchemeGroupVersion, "/api": corev1.SchemeGroupVersion} {
		config.APIPath, config.GroupVersion = root, &version
		if a.clients[version.Group], err = rest.RESTClientForConfigAndClient(config, client); err != nil {
			return nil, err
		}
	}
	a.untyped, err = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), client)
	return a, err
}

// pingWhenQuiet shortens client-go's 45 seconds for noticing a dead connection.
func pingWhenQuiet(rt http.RoundTripper) {
	switch t := rt.(type) {
	case *http.Transport:
		t.HTTP2 = &http.HTTP2Config{SendPingTimeout: quiet, PingTimeout: quiet}
	case utilnet.RoundTripperWrapper:
		pingWhenQuiet(t.WrappedRoundTripper())
	}
}

func (a *api) request(method string, r resource, namespace string) *rest.Request {
	var request *rest.Request
	if client := a.clients[r.group]; client != nil {
		request = client.Verb(method)
	} else {
		request = a.untyped.Verb(method).AbsPath("/apis", r.group)
	}
	return request.NamespaceIfScoped(namespace, namespace != "").Resource(r.name)
}

func (a *api) get(q query, options metav1.ListOptions) *rest.Request {
	options.LabelSelector, options.FieldSelector = q.labels, q.fields
	return a.request(http.MethodGet, q.resource, q.namespace).SpecificallyVersionedParams(&options, a.params, corev1.SchemeGroupVersion)
}

// list reads the latest state page by page, and keeps only what trim makes of
// each object. It also returns the list's resource version.
func list[T any](ctx context.Context, a *api, q query, trim func(runtime.Object) T) ([]T, string, error) {
	var items []T
	options := metav1.ListOptions{Limit: firstPage}
	if q.cached {
		options = metav1.ListOptions{ResourceVersion: "0"}
	}
	for {
		answer := a.get(q, options).Timeout(requestTimeout).Do(ctx)
		page, err := answer.Get()
		if err != nil {
			return nil, "", err
		}
		body, _ := answer.Raw()
		options.Limit = min(1+int64(meta.LenList(page)*pageBytes/len(body)), maxPage)
		position, err := meta.ListAccessor(page)
		if err != nil {
			return nil, "", err
		}
		err = meta.EachListItem(page, func(object runtime.Object) error {
			items = append(items, trim(object))
			return nil
		})
		if options.Continue = position.GetContinue(); err != nil || options.Continue == "" {
			return items, position.GetResourceVersion(), err
		}
	}
}

var errNoAnswer = errors.New("it does not answer")

func (a *api) watch(ctx context.Context, q query, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	w, err := a.get(q, options).MaxRetries(0).Watch(ctx)
	if _, streams := w.(*watch.StreamWatcher); err == nil && !streams {
		// client-go hides a timeout or a dropped connection behind an empty watch.
		return nil, errNoAnswer
	}
	return w, err
}

// explain words a failed request as one line with the remedy. It is not for
// writes, whose errors may quote a template.
func (a *api) explain(err error, verbs string, q query) error {
	var (
		status      apierrors.APIStatus
		certificate *tls.CertificateVerificationError
		transport   *url.Error
	)
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server at %s refused the credentials: log in again, or renew the token in the kubeconfig", a.host)
	case apierrors.IsForbidden(err):
		return errors.New(missingRight(verbs, q))
	case errors.As(err, &status):
		return fmt.Errorf("the API server at %s could not serve %s (%s): check its health", a.host, q.name, oneLine(err))
	case errors.As(err, &certificate):
		return fmt.Errorf("the certificate of %s is not trusted (%s): correct certificate-authority in the kubeconfig", a.host, oneLine(certificate.Err))
	case errors.As(err, &transport):
		err = transport.Err
	}
	return fmt.Errorf("cannot reach the API server at %s (%s): check the network, and the server in the kubeconfig", a.host, oneLine(err))
}

func missingRight(verbs string, q query) string {
	place, grant := "across the cluster", "ClusterRole"
	if q.namespace != "" {
		place, grant = "in namespace "+q.namespace, "Role"
	}
	return fmt.Sprintf("rollcall may not %s %s %s: grant that in a %s", verbs, q.name, place, grant)
}
