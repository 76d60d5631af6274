package kubetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/rollcall/rollcall/test/tools"
)

// Context is the name of the only context in every kubeconfig of a cluster.
const Context = "test"

const (
	certFile  = "server.crt"
	keyFile   = "server.key"
	tokenFile = "tokens.csv"

	tokenLifeSeconds = 24 * 60 * 60
)

func (c *Cluster) createCredentials() error {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	if err != nil {
		return err
	}
	c.Config = &rest.Config{
		Host:            "https://" + c.Address,
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: chain},
		QPS:             -1,
	}
	c.Kubeconfig, err = c.KubeconfigVia(c.Address)
	return errors.Join(err,
		os.WriteFile(c.path(certFile), chain, 0o600),
		os.WriteFile(c.path(keyFile), key, 0o600),
		os.WriteFile(c.path(tokenFile), []byte(c.Config.BearerToken+",admin,admin,system:masters\n"), 0o600),
	)
}

// KubeconfigVia returns the path of an administrator's kubeconfig that dials address, a loopback
// host and port where a TCP proxy to [Cluster.Address] listens.
func (c *Cluster) KubeconfigVia(address string) (string, error) {
	return c.writeKubeconfig(address, c.Config.BearerToken)
}

// KubeconfigFor returns the path of a kubeconfig for a new user who has only the given rules, in the
// given namespaces or, with none, in the whole cluster. The rules are in force when it returns.
func (c *Cluster) KubeconfigFor(ctx context.Context, rules []rbacv1.PolicyRule, namespaces ...string) (string, error) {
	accounts := c.Core.ServiceAccounts(metav1.NamespaceDefault)
	account, err := accounts.Create(ctx,
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{GenerateName: "user-"}}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	request := &authenticationv1.TokenRequest{}
	request.Spec.ExpirationSeconds = new(int64(tokenLifeSeconds))
	issued, err := accounts.CreateToken(ctx, account.Name, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: account.Name}, Rules: rules}
	if _, err := c.RBAC.ClusterRoles().Create(ctx, role, metav1.CreateOptions{}); err != nil {
		return "", err
	}
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		if err := c.bind(ctx, role, account, namespace); err != nil {
			return "", err
		}
		if err := c.waitAllowed(ctx, issued.Status.Token, rules, namespace); err != nil {
			return "", err
		}
	}
	return c.writeKubeconfig(c.Address, issued.Status.Token)
}

func (c *Cluster) bind(ctx context.Context, role *rbacv1.ClusterRole, account *corev1.ServiceAccount, namespace string) (err error) {
	meta := metav1.ObjectMeta{Name: role.Name}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}}
	if namespace == metav1.NamespaceAll {
		_, err = c.RBAC.ClusterRoleBindings().Create(ctx,
			&rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}, metav1.CreateOptions{})
		return err
	}
	_, err = c.RBAC.RoleBindings(namespace).Create(ctx,
		&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}, metav1.CreateOptions{})
	return err
}

// waitAllowed waits for the authorizer's cache, which learns of a new role a moment after it is stored.
func (c *Cluster) waitAllowed(ctx context.Context, token string, rules []rbacv1.PolicyRule, namespace string) error {
	config := rest.CopyConfig(c.Config)
	config.BearerToken = token
	client, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	review := &authorizationv1.SelfSubjectRulesReview{}
	review.Spec.Namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	return tools.Poll(ctx, func(ctx context.Context) error {
		answer, err := client.SelfSubjectRulesReviews().Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		for _, rule := range rules {
			granted := func(r authorizationv1.ResourceRule) bool {
				return slices.Equal(r.Verbs, rule.Verbs) && slices.Equal(r.Resources, rule.Resources)
			}
			if len(rule.Resources) > 0 && !slices.ContainsFunc(answer.Status.ResourceRules, granted) {
				return fmt.Errorf("%v on %v is not allowed yet", rule.Verbs, rule.Resources)
			}
		}
		return nil
	})
}

func (c *Cluster) writeKubeconfig(address, token string) (string, error) {
	path := c.path("kubeconfig-" + rand.Text())
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			Context: {Server: "https://" + address, CertificateAuthorityData: c.Config.CAData},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{Context: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{Context: {Cluster: Context, AuthInfo: Context}},
		CurrentContext: Context,
	}, path)
}
