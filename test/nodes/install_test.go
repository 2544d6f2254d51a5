package nodes

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/internal/sandbox/kubelets"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/test/rig"
)

// This comes first, while Tidegate's pods are where the install left them.
func TestTheGuideLendsANode(t *testing.T) {
	r := onNodes(t)
	used := sets.New[string]()
	for _, pod := range ownPods(r) {
		used.Insert(pod.Spec.NodeName)
	}
	t.Log("Tidegate's own pods are on", sets.List(used))

	guide, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "getting-started.md"))
	r.Must(err)
	pool := regexp.MustCompile(`(?s)<<EOF\n(.*?)EOF`).FindSubmatch(guide)[1]
	r.Must(r.Apply(t.Context(), bytes.ReplaceAll(pool, []byte("main"), []byte(r.Name))))
	r.Until("the dry run would lend a node", func() bool {
		dryRun := r.Pool().Status.DryRun
		return dryRun != nil && len(dryRun.Lend) > 0
	})
	r.Patch(r.Pool(), `{"spec":{"tide":{"dryRun":false}}}`)
	r.Kubectl("apply", "-f", filepath.Join(rig.Root(), "examples", "batch-job.yaml"))
	r.Until("the Job runs on a lent node", func() bool {
		return r.Kubectl("get", "pods", "--field-selector=status.phase=Running", "-o=name") != ""
	})
	r.AwaitSides(2, 1)
	r.Must(kubelets.AwaitDeployments(t.Context(), r.Sandbox, sandbox.Namespace))
	r.Contains(r.Tide("doctor"), "Nothing to fix")

	t.Log("the containers are confined, and have logged no error")
	isError := regexp.MustCompile(`(?m)^E\d{4} .*`)
	// client-go logs it as an error when two replicas go for the lease at once, and the other one wins.
	lostElection := regexp.MustCompile(`.* leaderelection\.go:.*(already exists|the object has been modified).*`)
	for _, pod := range ownPods(r) {
		if pod.DeletionTimestamp != nil {
			continue
		}
		rig.Equal(r, "system of "+pod.Name, "linux", pod.Spec.NodeSelector[corev1.LabelOSStable])
		rig.Equal(r, "group of "+pod.Name, 65532, *pod.Spec.SecurityContext.RunAsGroup)
		rig.Equal(r, "restarts of "+pod.Name, 0, pod.Status.ContainerStatuses[0].RestartCount)
		log := r.Kubectl("logs", "--namespace="+sandbox.Namespace, pod.Name)
		rig.Equal(r, "errors of "+pod.Name, nil, isError.FindAllString(lostElection.ReplaceAllString(log, ""), 3))
		rig.Equal(r, "forbidden calls of "+pod.Name, false, strings.Contains(log, "forbidden"))
	}

	t.Log("with only the lent node left, they start there, and take it back")
	online := r.NodesIn(tide.Online)
	defer r.Kubectl(append([]string{"uncordon"}, online...)...)
	r.Kubectl("scale", "--namespace="+sandbox.Namespace, "deployments", "--all", "--replicas=0")
	r.Until("they have stopped", func() bool {
		return !slices.ContainsFunc(ownPods(r), func(pod corev1.Pod) bool { return tide.IsServer(&pod) })
	})
	r.Kubectl(append([]string{"cordon"}, online...)...)
	r.Kubectl("scale", "--namespace="+sandbox.Namespace, "deployments", "--all", "--replicas=2")
	r.Must(kubelets.AwaitDeployments(t.Context(), r.Sandbox, sandbox.Namespace))
	r.AwaitSides(3, 0)
}
