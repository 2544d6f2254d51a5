// Package kubelets runs a sandbox whose nodes are real: each has containerd and a kubelet, in namespaces of its own.
// It needs root on Linux. docs/contributing.md lists the safeguards.
//
// A program calls Isolate first of all. That starts the program again in one of three roles, each as PID 1 of new
// namespaces: the cluster, in which Isolate returns; a node that is joining its cgroup; and a node.
package kubelets

// Image is busybox, under the name that the examples use.
const Image = "busybox:1.37"

// Nodes are the names of the nodes. Each has nodeMemory.
var Nodes = []string{"node-1", "node-2", "node-3"}
