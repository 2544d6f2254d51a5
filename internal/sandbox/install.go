package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/manifests"
)

// Namespace is where the manifests put Tidegate.
const Namespace = "tidegate-system"

func (s *Sandbox) install(ctx context.Context) error {
	all, err := manifests.Joined()
	if err != nil || s.WithoutManifests {
		return err
	}
	if err := s.Apply(ctx, all); err != nil {
		return fmt.Errorf("applying the manifests: %w", err)
	}
	return nil
}

// Apply applies manifests on the server's side, strictly, and waits for each CRD to be served.
// Without kubelets, Tidegate's own workloads are only validated: the sandbox runs their binaries as processes.
func (s *Sandbox) Apply(ctx context.Context, manifest []byte, options ...client.PatchOption) error {
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest)); ; {
		obj := &unstructured.Unstructured{}
		if err := decoder.Decode(&obj.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		body, err := obj.MarshalJSON()
		if err != nil {
			return err
		}
		opts := append(
			[]client.PatchOption{client.FieldOwner("sandbox"), client.ForceOwnership, client.FieldValidation("Strict")},
			options...)
		if obj.GetNamespace() == Namespace && obj.GroupVersionKind().Group == "apps" && len(s.Kubelets) == 0 {
			opts = append(opts, client.DryRunAll)
		}
		if obj.GetNamespace() == "" {
			obj.SetNamespace(metav1.NamespaceDefault) // ignored for a kind that has none
		}
		if err := s.Client.Patch(ctx, obj, client.RawPatch("application/apply-patch+yaml", body), opts...); err != nil {
			return err
		}
		if obj.GetKind() == "CustomResourceDefinition" {
			if err := s.awaitServed(ctx, obj); err != nil {
				return err
			}
		}
	}
}

func (s *Sandbox) awaitServed(ctx context.Context, crd *unstructured.Unstructured) error {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		_, lists, _ := s.Clientset.Discovery().ServerGroupsAndResources()
		for _, list := range lists {
			for _, resource := range list.APIResources {
				if resource.Kind == kind && strings.HasPrefix(list.GroupVersion, group+"/") {
					return true, nil
				}
			}
		}
		return false, nil
	})
}

// KubeconfigFor returns a kubeconfig with a token of a component's service account. With a node,
// the token names that node, as the token of a pod on it would.
func (s *Sandbox) KubeconfigFor(ctx context.Context, component, node string) (string, error) {
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(365 * 24 * 3600))},
	}
	if node != "" {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: node}
	}
	reply, err := s.Clientset.CoreV1().
		ServiceAccounts(Namespace).
		CreateToken(ctx, "tidegate-"+component, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("getting a token for the %s: %w", component, err)
	}
	return s.writeKubeconfig(component+node, reply.Status.Token)
}

// Later arguments override earlier ones, so callers may replace these.
var quiet = []string{"--metrics-bind-address=0", "--health-probe-bind-address=0"}

// StartController runs the controller, and sends the API server to its webhook.
func (s *Sandbox) StartController(ctx context.Context, args ...string) (*Process, error) {
	addresses, err := FreeAddresses(ctx, 1)
	if err != nil {
		return nil, err
	}
	if err := s.redirectWebhook(ctx, addresses[0]); err != nil {
		return nil, fmt.Errorf("pointing the webhook at the controller: %w", err)
	}
	return s.StartControllerWithoutWebhook(ctx, append(args, "--webhook-bind-address="+addresses[0])...)
}

// StartControllerWithoutWebhook works with every release's controller.
func (s *Sandbox) StartControllerWithoutWebhook(ctx context.Context, args ...string) (*Process, error) {
	return s.start(ctx, "controller", "", slices.Concat(quiet, []string{"--leader-elect=false"}, args))
}

// StartScheduler runs the scheduler.
func (s *Sandbox) StartScheduler(ctx context.Context, args ...string) (*Process, error) {
	return s.start(ctx, "scheduler", "", append([]string{"--secure-port=0", "--leader-elect=false"}, args...))
}

// StartAgent runs the agent of a node that exists. By default it measures this machine.
func (s *Sandbox) StartAgent(ctx context.Context, node string, args ...string) (*Process, error) {
	return s.start(ctx, "nodeagent", node, slices.Concat(quiet, []string{"--node-name=" + node}, args))
}

func (s *Sandbox) start(ctx context.Context, component, node string, args []string) (*Process, error) {
	kubeconfig, err := s.KubeconfigFor(ctx, component, node)
	if err != nil {
		return nil, err
	}
	return s.run(s.BinDir, component, append(args, "--kubeconfig="+kubeconfig)...)
}
