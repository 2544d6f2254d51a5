// Package sandbox runs a real control plane on loopback, with KWOK for kubelets, and Tidegate's
// binaries under the manifests' service accounts. The demo, the tests and the benchmarks use it.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ServiceAddress is that of the Service named kubernetes.
const ServiceAddress = "10.96.0.1"

const startTimeout = 2 * time.Minute

// Options say where the programs are.
type Options struct {
	// BinDir holds Tidegate's binaries, and etcd, KWOK and Kubernetes in its folder kube.
	BinDir string
	// KubeDir, if set, holds the kube-apiserver, kube-controller-manager and kube-scheduler to use instead.
	KubeDir string
	// WithoutManifests is for those who install Tidegate themselves.
	WithoutManifests bool
	// APIServerArgs are added to kube-apiserver's.
	APIServerArgs []string
	// Kubelets names the nodes that will have real ones. KWOK is then left out, and the API server listens on
	// ServiceAddress, so the caller must be in a network of its own.
	Kubelets []string
}

// Sandbox is a running cluster.
type Sandbox struct {
	Options
	// Dir holds the data and the logs. Stop removes it.
	Dir string
	// Kubeconfig, Config, Client and Clientset are the administrator's.
	Kubeconfig string
	Config     *rest.Config
	Client     client.WithWatch
	Clientset  kubernetes.Interface
	APIServer  *Process

	// kubeletTokens are by node.
	kubeletTokens map[string]string

	reaper    *reaper
	mu        sync.Mutex
	processes []*Process
}

// Start brings up the control plane and installs the manifests. It starts none of Tidegate's binaries.
func Start(ctx context.Context, o Options) (*Sandbox, error) {
	s := &Sandbox{Options: o}
	var err error
	s.Dir, err = os.MkdirTemp("", "tidegate-sandbox-")
	if err != nil {
		return nil, err
	}
	s.reaper, err = startReaper()
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.Dir))
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for _, step := range []func(context.Context) error{s.startAPIServer, s.startControllers, s.install} {
		if err := step(ctx); err != nil {
			s.Stop()
			return nil, err
		}
	}
	return s, nil
}

// Stop ends every process and removes the data.
func (s *Sandbox) Stop() {
	s.reaper.stop()
	for _, p := range s.processes {
		<-p.done
	}
	_ = os.RemoveAll(s.Dir)
}

func (s *Sandbox) builtDir() string { return filepath.Join(s.BinDir, "kube") }
func (s *Sandbox) kubeDir() string  { return cmp.Or(s.KubeDir, s.builtDir()) }

// Kubectl is the path of the kubectl that was built with the control plane.
func (s *Sandbox) Kubectl() string { return filepath.Join(s.builtDir(), "kubectl") }

// Etcd is the address of etcd.
func (s *Sandbox) Etcd() string { return "unix://" + s.path("etcd.sock") }

func (s *Sandbox) path(name string) string { return filepath.Join(s.Dir, name) }
