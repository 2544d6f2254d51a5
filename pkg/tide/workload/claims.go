package workload

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"

	"tidegate.dev/tidegate/pkg/tide"
)

// claimOf returns the claim behind a pod's volume, or nil if it has none or that is not known.
func (x *Index) claimOf(pod *corev1.Pod, v corev1.Volume) *corev1.PersistentVolumeClaim {
	name := types.NamespacedName{Namespace: pod.Namespace}
	switch {
	case v.PersistentVolumeClaim != nil:
		name.Name = v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		name.Name = ephemeral.VolumeClaimName(pod, &v)
	}
	return x.claims[name]
}

// WithoutUnboundClaims returns the pod without the volumes whose claims have yet to be made or bound.
func (x *Index) WithoutUnboundClaims(pod *corev1.Pod) *corev1.Pod {
	out := *pod
	out.Spec.Volumes = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool {
		claim := x.claimOf(pod, v)
		return (v.PersistentVolumeClaim != nil || v.Ephemeral != nil) &&
			(claim == nil || claim.Status.Phase != corev1.ClaimBound)
	})
	return &out
}

// heldByOneNode reports whether a replacement on another node could not mount the volume while the pod does.
func (x *Index) heldByOneNode(pod *corev1.Pod, v corev1.Volume) bool {
	if v.PersistentVolumeClaim == nil {
		// Each node has a hostPath of its own. The kinds not named here are disks that are named in the pod itself.
		return tide.BearsOnPlacement(v) && v.HostPath == nil && v.Ephemeral == nil && v.CSI == nil && v.NFS == nil &&
			v.Image == nil && v.AzureFile == nil
	}
	claim := x.claimOf(pod, v)
	if claim == nil {
		return true
	}
	allows := func(mode corev1.PersistentVolumeAccessMode) bool {
		return slices.Contains(claim.Spec.AccessModes, mode)
	}
	// A disk that many may read is still held by the one node that attaches it for writing.
	writes := allows(corev1.ReadWriteOnce) && !v.PersistentVolumeClaim.ReadOnly
	return !allows(corev1.ReadWriteMany) && (writes || !allows(corev1.ReadOnlyMany))
}

// ShareADisk reports whether two pods mount a volume that one node holds, so that they can run only side by side.
func (x *Index) ShareADisk(a, b *corev1.Pod) bool {
	for _, v := range a.Spec.Volumes {
		same := func(other corev1.Volume) bool {
			if v.PersistentVolumeClaim != nil && other.PersistentVolumeClaim != nil {
				return a.Namespace == b.Namespace && v.PersistentVolumeClaim.ClaimName == other.PersistentVolumeClaim.ClaimName
			}
			return v.PersistentVolumeClaim == nil && reflect.DeepEqual(v.VolumeSource, other.VolumeSource)
		}
		if slices.ContainsFunc(b.Spec.Volumes, same) && x.heldByOneNode(a, v) {
			return true
		}
	}
	return false
}
