// Package v1alpha1 holds Tidegate's kinds and every label, taint and annotation key.
//
// +kubebuilder:object:generate=true
// +groupName=tidegate.dev
package v1alpha1
