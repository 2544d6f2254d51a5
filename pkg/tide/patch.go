package tide

import (
	"encoding/json"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MarksPatch returns the merge patch between two nodes' marks. Taints are one atomic list, so the
// patch carries the resourceVersion and fails if anyone else has written since.
func MarksPatch(from, to *corev1.Node) ([]byte, error) {
	marks := func(node *corev1.Node, resourceVersion string) ([]byte, error) {
		return json.Marshal(corev1.Node{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: resourceVersion, Labels: node.Labels, Annotations: node.Annotations},
			Spec:       corev1.NodeSpec{Taints: node.Spec.Taints},
		})
	}
	before, err := marks(from, "")
	if err != nil {
		return nil, fmt.Errorf("encoding node %s: %w", from.Name, err)
	}
	after, err := marks(to, from.ResourceVersion)
	if err != nil {
		return nil, fmt.Errorf("encoding node %s: %w", to.Name, err)
	}
	return jsonpatch.CreateMergePatch(before, after)
}
