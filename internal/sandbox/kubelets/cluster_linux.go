package kubelets

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/pkg/tide"
)

// Start brings up the control plane and the nodes, with nothing installed. It may be called once, after Isolate,
// and the cluster ends with the program. BinDir also holds, in nodes/, the kubelet, the image and its install.yaml.
func Start(ctx context.Context, o sandbox.Options) (*sandbox.Sandbox, error) {
	if current.Cgroups == nil {
		return nil, errors.New("the program is not isolated")
	}
	o.WithoutManifests, o.Kubelets = true, Nodes
	s, err := sandbox.Start(ctx, o)
	if err != nil {
		return nil, err
	}
	built, busybox := filepath.Join(o.BinDir, "nodes"), filepath.Join(s.Dir, "busybox.tar")
	if err := errors.Join(writeBusybox(ctx, busybox), write("/proc/sys/net/ipv4/ip_forward", 1)); err != nil {
		return nil, err
	}
	var nodes []*node
	for i, name := range Nodes {
		n := &node{
			Name: name, Number: i + 1, Dir: filepath.Join(s.Dir, name), Kubelet: filepath.Join(built, "kubelet"),
			Images: []string{busybox, filepath.Join(built, "tidegate-image.tar")},
		}
		if err := n.start(ctx, s); err != nil {
			return nil, fmt.Errorf("starting %s: %w", name, err)
		}
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, Patience, true,
			func(ctx context.Context) (bool, error) {
				var registered corev1.Node
				return s.Client.Get(ctx, client.ObjectKey{Name: n.Name}, &registered) == nil && tide.Usable(&registered), nil
			})
		if err != nil {
			log, _ := os.ReadFile(n.path("node.log"))
			return nil, fmt.Errorf("%s is not ready: %w\n%s", n.Name, err, log[max(0, len(log)-3000):])
		}
	}
	return s, nil
}

func (n *node) start(ctx context.Context, s *sandbox.Sandbox) (err error) {
	n.Kubeconfig, err = s.KubeletKubeconfig(n.Name)
	if err := errors.Join(err, os.Mkdir(n.Dir, 0o750), serveProc(ctx, n)); err != nil {
		return err
	}
	log, err := os.Create(n.path("node.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := role{Cgroups: current.Cgroups, Node: n}.command(ctx)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	return ip(`link add %[1]s type veth peer name eth0 netns %[2]d
		link set %[1]s master br0 up
		route add %[3]s via %[4]s`, n.Name, cmd.Process.Pid, n.PodRange(), n.Address())
}
