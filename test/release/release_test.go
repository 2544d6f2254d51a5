// Package release installs Tidegate as a user would, away from the checkout. Run it with make test-release.
package release

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/test/rig"
)

const host = runtime.GOOS + "/" + runtime.GOARCH

func run(r *rig.Rig, dir, program string, args ...string) string {
	r.T.Helper()
	cmd, stderr := exec.CommandContext(r.T.Context(), program, args...), &strings.Builder{}
	cmd.Dir, cmd.Stderr = dir, stderr
	out, err := cmd.Output()
	if err != nil {
		r.T.Fatalf("%s %v: %v\n%s\n%s", program, args, err, out, stderr)
	}
	return string(out)
}

// unpackDist runs make dist for this machine alone, and unpacks the image and the plugin into bin.
func unpackDist(r *rig.Rig, dist, bin string) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := server.Listener.Addr().String() + "/tidegate"
	run(r, rig.Root(), "make", "dist", "push", "VERSION=v1.2.3", "DIST="+dist, "IMAGE="+repository,
		"IMAGE_PLATFORMS="+host, "PLUGIN_PLATFORMS="+host)
	run(r, dist, "sha256sum", "--check", "checksums.txt")
	plugin := fmt.Sprintf("kubectl-tide_v1.2.3_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	r.Contains(run(r, dist, "cat", "tide.yaml"), strings.Fields(run(r, dist, "sha256sum", plugin))[0])
	run(r, bin, "tar", "xf", filepath.Join(dist, plugin))

	tag, err := name.NewTag(repository + ":v1.2.3")
	r.Must(err)
	pushed, err := remote.Head(tag)
	r.Must(err)
	unpacked := r.T.TempDir()
	run(r, unpacked, "tar", "xf", filepath.Join(dist, "tidegate-image.tar"))
	archive, err := layout.ImageIndexFromPath(unpacked)
	r.Must(err)
	index, err := archive.ImageIndex(pushed.Digest) // so the archive and the push are the same
	r.Must(err)
	manifest, err := index.IndexManifest()
	r.Must(err)
	image, err := index.Image(manifest.Manifests[0].Digest)
	r.Must(err)
	config, err := image.ConfigFile()
	r.Must(err)
	rig.Equal(r, "the image's user", "65532:65532", config.Config.User)
	untar := exec.CommandContext(r.T.Context(), "tar", "x", "-C", bin)
	untar.Stdin = mutate.Extract(image)
	r.Must(untar.Run())
	r.Contains(run(r, bin, "./controller", "--version"), "v1.2.3")
}

// onEachKubernetes gives a test an empty cluster, and the binaries in a folder.
func onEachKubernetes(t *testing.T, bin string, test func(*rig.Rig)) {
	t.Helper()
	if err := os.Symlink(filepath.Join(rig.Root(), "bin", "kube"), filepath.Join(bin, "kube")); err != nil &&
		!errors.Is(err, fs.ErrExist) {
		t.Fatal(err)
	}
	for version, dir := range map[string]string{"newest": "", "oldest": os.Getenv("TIDEGATE_OLDEST_KUBE_DIR")} {
		t.Run(version, func(t *testing.T) {
			if version == "oldest" && dir == "" {
				t.Skip("make test-1.34 fetches this Kubernetes")
			}
			test(rig.Bare(t, sandbox.Options{BinDir: bin, KubeDir: dir, WithoutManifests: true}))
		})
	}
}

func TestDist(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the image's binaries need Linux")
	}
	dist, bin := t.TempDir(), t.TempDir()
	unpackDist(&rig.Rig{T: t}, dist, bin)
	t.Run("install.yaml", func(t *testing.T) {
		onEachKubernetes(t, bin, func(r *rig.Rig) {
			r.Kubectl("apply", "--server-side", "--namespace=", "-f", filepath.Join(dist, "install.yaml"))
			lendAndReclaim(r)
		})
	})
	t.Run("chart", func(t *testing.T) {
		chart := filepath.Join(dist, "tidegate-1.2.3.tgz")
		rig.Program(t, "helm")
		onEachKubernetes(t, bin, func(r *rig.Rig) { installChart(r, chart) })
	})
}

func installChart(r *rig.Rig, chart string) {
	home := r.T.TempDir()
	helm := func(args ...string) string {
		command := []string{"HOME=" + home, "helm", "--kubeconfig=" + r.Kubeconfig, "--namespace=kube-system"}
		return run(r, home, "env", append(command, args...)...)
	}
	templated := objects(r,
		helm("template", chart, "--kube-version=1.34.0", "--set=image.repository=tidegate,image.tag=dev"))
	for _, obj := range templated {
		unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", "helm.sh/resource-policy")
	}
	rig.Equal(r, "the chart's objects", objects(r, r.Kubectl("kustomize", filepath.Join(rig.Root(), "manifests"))),
		templated)
	r.Contains(helm("template", chart, "--kube-version=1.36.0", "--set=offlineNamespaces=true"),
		"kind: MutatingAdmissionPolicyBinding")

	helm("install", "tidegate", chart, "--set=controller.replicas=3,controller.args={-v=2}",
		"--set=controller.resources.limits.memory=1Gi,image.pullSecrets[0].name=key")
	const values = "{.spec.replicas} {..containers[0].args} {..containers[0].resources.limits.memory} " +
		"{..containers[0].resources.requests.cpu} {..imagePullSecrets[0].name}"
	rig.Equal(r, "the values", `3 ["--webhook-bind-address=:9443","-v=2"] 1Gi 100m key`,
		r.Kubectl("get", "--namespace="+sandbox.Namespace, "deployment/tidegate-controller", "-o=jsonpath="+values))
	lendAndReclaim(r)
	helm("uninstall", "tidegate")
	rig.Equal(r, "CRDs that are left", 4, strings.Count(r.Kubectl("get", "crds", "-o=name"), "tidegate.dev"))
}

func objects(r *rig.Rig, manifest string) map[string]*unstructured.Unstructured {
	byName := map[string]*unstructured.Unstructured{}
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		obj := &unstructured.Unstructured{}
		r.Must(yaml.Unmarshal([]byte(document), obj))
		byName[obj.GetKind()+"/"+obj.GetNamespace()+"/"+obj.GetName()] = obj
	}
	return byName
}

// A clone has only what is committed.
func TestClone(t *testing.T) {
	r, clone, bin, repository := &rig.Rig{T: t}, t.TempDir(), t.TempDir(), t.TempDir()+"/tidegate.git"
	if _, err := os.Stat(filepath.Join(rig.Root(), ".git")); err != nil {
		t.Skip("this is not a git checkout")
	}
	run(r, "", "git", "clone", "--bare", "file://"+rig.Root(), repository)
	run(r, "", "git", "clone", "file://"+repository, clone)
	run(r, clone, "make", "install", "BINDIR="+bin)
	r.Must(os.RemoveAll(clone))
	onEachKubernetes(t, bin, func(r *rig.Rig) {
		r.Kubectl("apply", "--server-side", "--namespace=", "-k", "file://"+repository+"//manifests")
		lendAndReclaim(r)
	})
}
