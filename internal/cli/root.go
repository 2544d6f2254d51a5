// Package cli is kubectl tide.
package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/direct"
	"tidegate.dev/tidegate/internal/inventory"
	"tidegate.dev/tidegate/internal/version"
)

// app is what the commands share.
type app struct {
	genericiooptions.IOStreams
	flags *genericclioptions.ConfigFlags

	// These are set by connect.
	client    client.Client
	clientset kubernetes.Interface
	direct    *direct.Cluster
	namespace string
}

// NewCommand returns the plugin's root command.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	log.SetLogger(klog.Background())
	a := &app{IOStreams: streams, flags: genericclioptions.NewConfigFlags(true)}
	root := &cobra.Command{
		Use: "kubectl-tide", Short: "Shows, explains and steers Tidegate", Version: version.Version, SilenceUsage: true,
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl tide"},
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	a.flags.AddFlags(root.PersistentFlags())
	root.AddCommand(
		a.assessCommand(), a.statusCommand(), a.explainCommand(), a.doctorCommand(), a.reportCommand(),
		a.lendCommand(), a.reclaimCommand(), a.releaseCommand(), a.pauseCommand(true), a.pauseCommand(false),
		a.rolloutCommand(), a.simulateCommand(), a.convertCommand(), a.uninstallCommand())
	return root
}

func (a *app) connect() error {
	config, err := a.flags.ToRESTConfig()
	if err != nil {
		return err
	}
	config.QPS, config.Burst, config.UserAgent = 200, 400, "kubectl-tide/"+version.Version
	a.namespace, _, err = a.flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return err
	}
	a.clientset, err = kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	a.client, err = client.New(config, client.Options{Scheme: inventory.Scheme})
	a.direct = &direct.Cluster{Client: a.client, Clientset: a.clientset, Sayf: a.sayf, Warnf: a.warnf}
	return err
}

// connected makes the RunE of a command that needs a cluster.
func (a *app) connected(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := a.connect(); err != nil {
			return err
		}
		err := run(cmd.Context(), args)
		if meta.IsNoMatchError(err) {
			return fmt.Errorf("the cluster does not have Tidegate's CRDs: %w", err)
		}
		return err
	}
}

// names completes an argument with the names of a kind's objects.
func (a *app) names(kind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind)
		if a.connect() != nil || a.client.List(cmd.Context(), list, client.InNamespace(a.namespace)) != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		for _, item := range list.Items {
			if strings.HasPrefix(item.Name, prefix) && !slices.Contains(args, item.Name) {
				names = append(names, item.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

var (
	jobKind     = batchv1.SchemeGroupVersion.WithKind("Job")
	nodeKind    = corev1.SchemeGroupVersion.WithKind("Node")
	podKind     = corev1.SchemeGroupVersion.WithKind("Pod")
	poolKind    = v1alpha1.GroupVersion.WithKind("TideNodePool")
	unitedKind  = v1alpha1.GroupVersion.WithKind("UnitedDeployment")
	rolloutKind = v1alpha1.GroupVersion.WithKind("Rollout")
)

// warnOfGitOps tells that an edit of the object's spec may not last.
func (a *app) warnOfGitOps(obj client.Object) {
	if tool := gitOpsTool(obj); tool != "" {
		a.warnf("%s manages %s, and may put its spec back. Make the same change at the source.", tool, obj.GetName())
	}
}

// gitOpsTool names what manages the object, or returns "".
func gitOpsTool(obj client.Object) string {
	for _, tool := range [][2]string{
		{"argocd.argoproj.io/tracking-id", "Argo CD"}, {"argocd.argoproj.io/instance", "Argo CD"},
		{"kustomize.toolkit.fluxcd.io/name", "Flux"}, {"helm.toolkit.fluxcd.io/name", "Flux"}, {"meta.helm.sh/release-name", "Helm"},
	} {
		if obj.GetLabels()[tool[0]] != "" || obj.GetAnnotations()[tool[0]] != "" {
			return tool[1]
		}
	}
	return ""
}
