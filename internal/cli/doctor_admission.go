package cli

import (
	"cmp"
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// tryLending marks one node of each pool as lent, in a dry run on the server, and returns what admission has refused. A policy
// may tell users apart, so it acts as the controller if the caller may do that.
func (a *app) tryLending(ctx context.Context, s *plan.Snapshot, installed bool) map[string]string {
	var clientset kubernetes.Interface
	if installed {
		clientset = a.nodeWriter(ctx, "system:serviceaccount:tidegate-system:tidegate-controller")
	}
	if clientset == nil {
		clientset = a.nodeWriter(ctx, "")
	}
	if clientset == nil {
		return nil
	}
	denials := map[string]string{}
	for _, pool := range s.Pools {
		i := slices.IndexFunc(s.Nodes, func(node *tide.Node) bool { return s.Pools.Owner(node.Node) == pool })
		if i < 0 {
			continue
		}
		node, record := s.Nodes[i], tide.Record{Pool: pool.Name, State: tide.Lending}
		if node.Record.State.Side() == tide.OfflineSide {
			record.State = tide.Online
		}
		patch, err := client.MergeFrom(node.Node).Data(pool.Mark(node, record, false))
		if err == nil {
			options := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
			_, err = clientset.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, options)
		}
		if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			denials[node.Name] = err.Error()
		}
	}
	return denials
}

// nodeWriter returns nil unless the user, or for "" the caller, may patch nodes.
func (a *app) nodeWriter(ctx context.Context, user string) kubernetes.Interface {
	config, err := a.flags.ToRESTConfig()
	if err != nil {
		return nil
	}
	config.Impersonate.UserName = cmp.Or(user, config.Impersonate.UserName)
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil
	}
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: "patch", Resource: "nodes"}
	review, err = clientset.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil || !review.Status.Allowed {
		return nil
	}
	return clientset
}
