// Package metricsauth admits to the agent's metrics the callers that Kubernetes lets get /metrics.
// The controller uses controller-runtime's filter for this, but that links the API server's
// libraries, which would cost more memory on every node than the rest of the agent does.
package metricsauth

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"net/http"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"
)

// remember spares the API server two reviews for every scrape of every node.
const remember = 5 * time.Minute

type guard struct {
	next    http.Handler
	api     *rest.RESTClient
	allowed *cache.LRUExpireCache
}

// Guard wraps a handler. Its reviews have a rate limit of their own, so that callers cannot hold up the agent's writes.
func Guard(config *rest.Config, next http.Handler) (http.Handler, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(authenticationv1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer, config.Timeout = serializer.NewCodecFactory(scheme).WithoutConversion(), 10*time.Second
	api, err := rest.UnversionedRESTClientFor(config)
	return &guard{next, api, cache.NewLRUExpireCache(16)}, err
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	code, key := http.StatusUnauthorized, sha256.Sum256([]byte(token))
	if _, known := g.allowed.Get(key); known {
		code = http.StatusOK
	} else if bearer {
		var err error
		code, err = g.review(r.Context(), token)
		if err != nil {
			klog.FromContext(r.Context()).Error(err, "Reviewing a request for metrics")
		} else if code == http.StatusOK {
			g.allowed.Add(key, true, remember)
		}
	}
	if code != http.StatusOK {
		http.Error(w, http.StatusText(code), code)
		return
	}
	g.next.ServeHTTP(w, r)
}

func (g *guard) review(ctx context.Context, token string) (code int, err error) {
	who := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	if err := g.post(ctx, "/apis/authentication.k8s.io/v1/tokenreviews", who); err != nil {
		return http.StatusServiceUnavailable, err
	}
	if !who.Status.Authenticated {
		return http.StatusUnauthorized, nil
	}
	user := who.Status.User
	may := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/metrics"},
	}}
	for key, values := range user.Extra {
		may.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if err := g.post(ctx, "/apis/authorization.k8s.io/v1/subjectaccessreviews", may); err != nil {
		return http.StatusServiceUnavailable, err
	}
	if !may.Status.Allowed {
		return http.StatusForbidden, nil
	}
	return http.StatusOK, nil
}

func (g *guard) post(ctx context.Context, path string, review runtime.Object) error {
	return g.api.Post().AbsPath(path).Body(review).Do(ctx).Into(review)
}

// SelfSigned returns a server's TLS settings, with a certificate that exists only in memory.
func SelfSigned(host string) (*tls.Config, error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, err
}
