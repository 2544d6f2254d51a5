package sandbox

import (
	"context"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Kueue insists on making certificates, and on writing them into these objects. It serves the sandbox's own.
const kueueObjects = `
{apiVersion: v1, kind: Namespace, metadata: {name: kueue-system}}
---
{apiVersion: v1, kind: Secret, metadata: {name: kueue-webhook-server-cert, namespace: kueue-system}}
`

const kueueConfig = `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: kueue-system
health: {healthProbeBindAddress: "0"}
metrics: {bindAddress: "0"}
webhook: {host: 127.0.0.1, port: %s, certDir: %q}
leaderElection: {leaderElect: false}
clientConnection: {qps: 500, burst: 1000}
featureGates: {VisibilityOnDemand: false, MultiKueue: false}
integrations: {frameworks: [batch/job]}
fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
`

const kueueConversion = `
spec:
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://%s/convert", caBundle: %s}}
`

// StartKueue installs and runs the Kueue that make kueue has built, for Jobs and with fair sharing.
func (s *Sandbox) StartKueue(ctx context.Context) error {
	dir := filepath.Join(s.BinDir, "kueue")
	config, address, err := s.writeConfig(ctx, "kueue", kueueConfig)
	if err != nil {
		return err
	}
	conversion := fmt.Sprintf(kueueConversion, address, base64.StdEncoding.EncodeToString(s.Config.CAData))
	if err := s.applyCRDs(ctx, dir, strings.NewReplacer("\nspec:\n", conversion)); err != nil {
		return fmt.Errorf("applying Kueue's CRDs (make kueue fetches them): %w", err)
	}
	if err := s.Apply(ctx, []byte("---"+kueueObjects)); err != nil {
		return err
	}
	p, err := s.run(dir, "kueue", "--config="+config, "--kubeconfig="+s.Kubeconfig)
	if err != nil {
		return err
	}
	if err := s.addWebhooks(ctx, dir, address, "kueue.x-k8s.io", "batch"); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, true,
		func(ctx context.Context) (bool, error) {
			// Its webhook gives a flavor a finalizer.
			probe := &unstructured.Unstructured{}
			probe.SetAPIVersion("kueue.x-k8s.io/v1beta2")
			probe.SetKind("ResourceFlavor")
			probe.SetName("probe")
			answered := s.Client.Create(ctx, probe, client.DryRunAll) == nil && len(probe.GetFinalizers()) > 0
			return answered, p.Exited()
		})
}
