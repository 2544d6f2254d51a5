package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"
)

const webhooksFile = "manifests.yaml"

// Neighbour is another project's controller, which make test-neighbours has built.
type Neighbour struct {
	Name string
	Args []string
	// Config, if set, is the format of its --config. It takes the port of its webhooks, and the folder with their certificate.
	Config string
}

// StartNeighbour installs its CRDs and webhooks, and runs it. Some listen on every interface, so it refuses to unless
// loopback is the only one.
func (s *Sandbox) StartNeighbour(ctx context.Context, n Neighbour) (*Process, error) {
	interfaces, err := net.Interfaces()
	external := func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }
	if err != nil || slices.ContainsFunc(interfaces, external) {
		return nil, errors.Join(err,
			errors.New("a neighbour needs a network with only loopback, as make test-neighbours gives"))
	}
	dir := filepath.Join(s.BinDir, "neighbours", n.Name)
	if err := s.applyCRDs(ctx, dir, strings.NewReplacer()); err != nil {
		return nil, err
	}
	if n.Config != "" {
		config, address, err := s.writeConfig(ctx, n.Name, n.Config)
		if err := errors.Join(err, s.addWebhooks(ctx, dir, address)); err != nil {
			return nil, err
		}
		n.Args = append(n.Args, "--config="+config)
	}
	// Karpenter has no flag for its kubeconfig.
	return s.run("", "env", append([]string{"KUBECONFIG=" + s.Kubeconfig, filepath.Join(dir, "controller")}, n.Args...)...)
}

// applyCRDs applies a neighbour's manifests other than its webhooks.
func (s *Sandbox) applyCRDs(ctx context.Context, dir string, edits *strings.Replacer) error {
	files, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if len(files) == 0 {
		return fmt.Errorf("%s has no manifests", dir)
	}
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return filepath.Base(file) == webhooksFile }) {
		raw, err := os.ReadFile(filepath.Clean(file))
		if err == nil {
			err = s.Apply(ctx, []byte(edits.Replace(string(raw))))
		}
		if err != nil {
			return fmt.Errorf("applying %s: %w", file, err)
		}
	}
	return nil
}

// writeConfig writes a Neighbour.Config, with a free address for the webhooks.
func (s *Sandbox) writeConfig(ctx context.Context, name, format string) (path, address string, err error) {
	addresses, err := FreeAddresses(ctx, 1)
	if err != nil {
		return "", "", err
	}
	_, port, _ := net.SplitHostPort(addresses[0])
	path = s.path(name + ".yaml")
	return path, addresses[0], os.WriteFile(path, fmt.Appendf(nil, format, port, s.Dir), 0o600)
}

// addWebhooks points a neighbour's at its address. With any groups, it leaves out those for others.
func (s *Sandbox) addWebhooks(ctx context.Context, dir, address string, groups ...string) error {
	raw, err := os.ReadFile(filepath.Clean(filepath.Join(dir, webhooksFile)))
	if err != nil {
		return err
	}
	for document := range strings.SplitSeq(strings.TrimPrefix(string(raw), "---\n"), "\n---\n") {
		// A validating configuration has a subset of these fields.
		var config admissionv1.MutatingWebhookConfiguration
		if err := yaml.Unmarshal([]byte(document), &config); err != nil {
			return err
		}
		config.Webhooks = slices.DeleteFunc(config.Webhooks, func(w admissionv1.MutatingWebhook) bool {
			return len(groups) > 0 && !slices.Contains(groups, w.Rules[0].APIGroups[0])
		})
		for i, w := range config.Webhooks {
			url := "https://" + address + *w.ClientConfig.Service.Path
			config.Webhooks[i].ClientConfig = admissionv1.WebhookClientConfig{URL: &url, CABundle: s.Config.CAData}
		}
		manifest, err := yaml.Marshal(config)
		if err == nil {
			err = s.Apply(ctx, manifest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
