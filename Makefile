# One set of build flags everywhere, so that Kubernetes is compiled once.
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --dirty 2>/dev/null || echo v0.0.0-g$$(git describe --always --dirty 2>/dev/null))
KUBE_VERSION := $(shell awk '$$1 == "k8s.io/kubernetes" {print $$2}' go.mod)
KUBE_STAMP := -X k8s.io/component-base/version.gitVersion=$(KUBE_VERSION)
BUILD := go build -ldflags '-s -w $(KUBE_STAMP) -X tidegate.dev/tidegate/internal/version.Version=$(VERSION)'
TOOL := go tool -modfile=hack/tools/go.mod

RUN ?= .
BENCH ?= .
E2E = go test -run '$(RUN)' -count=1 -timeout=30m -parallel=4
OLDEST_KUBE := 1.34.3
# A folder with kube-apiserver, kube-controller-manager and kube-scheduler of the oldest release.
OLDEST_KUBE_DIR ?= $(CURDIR)/bin/kube-$(OLDEST_KUBE)/bin

# What the controllers of these commits stored must keep working. The last is the last release.
RELEASES := ec05edc af56942
# A checkout may lack them, as a source archive does.
RELEASED_DIRS := $(foreach c,$(RELEASES),$(shell git cat-file -e '$(c)^{commit}' 2>/dev/null && echo $(CURDIR)/bin/released-$(c)))

NEIGHBOURS := $(patsubst hack/%,bin/%/controller,$(wildcard hack/neighbours/*))
# Where each of their modules has its CRDs and webhooks.
manifests-karpenter := pkg/apis/crds/karpenter.sh_*.yaml kwok/apis/crds/*.yaml
manifests-lws := config/crd/bases/*.yaml config/webhook/manifests.yaml
manifests-jobset := config/components/crd/bases/*.yaml config/components/webhook/manifests.yaml
manifests-kuberay := config/crd/bases/*.yaml
manifests-argo-rollouts := manifests/crds/*-crd.yaml

BINDIR ?= $(or $(shell go env GOBIN),$(shell go env GOPATH)/bin)
DIST ?= dist
IMAGE ?= tidegate
# Where the plugin's archives will be published, for the krew manifest.
RELEASE_URL ?= https://example.com/tidegate/$(VERSION)
IMAGE_PLATFORMS ?= linux/amd64 linux/arm64
PLUGIN_PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
RELEASE = go run ./hack/release -version='$(VERSION)' -image='$(IMAGE)' -url='$(RELEASE_URL)' -binaries=bin/cross -out='$(DIST)'
# cross builds the packages $(2) for each of the platforms $(1).
cross = for p in $(1); do echo "Building for $$p; a first build takes minutes."; GOOS=$${p%/*} GOARCH=$${p\#*/} $(BUILD) -o bin/cross/$$p/ $(2) || exit 1; done

.PHONY: help build control-plane kueue sandbox demo test test-unit test-1.34 test-kueue test-neighbours test-cgroup-v2 test-release test-model bench lint generate verify
.PHONY: nodes test-nodes demo-nodes install-plugin install servers image push chart dist clean

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9.-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' Makefile

build: ## Build Tidegate's binaries into bin/.
	@test -e bin/scheduler || echo "Building Tidegate. It contains kube-scheduler, so a first build takes about 10 minutes on 2 cores."
	$(BUILD) -o bin/ ./cmd/...

control-plane: bin/kube/etcd ## Build the sandbox's etcd, Kubernetes, kubectl and KWOK into bin/kube/.

bin/kube/etcd: go.mod
	@echo "Building etcd, Kubernetes $(KUBE_VERSION) and KWOK from their Go modules. A first build takes about 5 more minutes on 2 cores."
	go build -ldflags '-s -w $(KUBE_STAMP)' -o bin/kube/ tool
	mv bin/kube/server $@ && touch $@

kueue: bin/kueue/kueue ## Build Kueue into bin/kueue/, for bin/sandbox --kueue.

bin/kueue/kueue: hack/kueue/go.mod
	@echo "Building Kueue from its Go module. A first build takes about 4 minutes on 2 cores."
	go -C hack/kueue build -ldflags '-s -w' -o $(CURDIR)/bin/kueue/ tool
	config=$$(go -C hack/kueue list -m -f '{{.Dir}}' sigs.k8s.io/kueue)/config/components; \
		install -m 644 $$config/crd/bases/*.yaml $$config/webhook/manifests.yaml bin/kueue/
	touch $@

sandbox: build control-plane ## Run a local cluster with Tidegate until Ctrl-C.
	bin/sandbox

demo: build control-plane ## Play a day of load in two minutes. TRACE=file.csv plays a real one.
	bin/sandbox demo $(if $(TRACE),--trace='$(TRACE)')

test: build control-plane ## Run the unit, model and end-to-end tests. RUN=regexp picks some.
	go test -run '$(RUN)' $$(go list ./... | grep -v /test/)
	$(E2E) ./test/e2e

test-unit: ## Run the quick tests, which need no API server.
	go test -short -run '$(RUN)' $$(go list ./... | grep -v /test/)

test-1.34: build control-plane $(OLDEST_KUBE_DIR)/kube-apiserver ## Run the end-to-end tests on the oldest supported Kubernetes.
	TIDEGATE_KUBE_DIR=$(OLDEST_KUBE_DIR) $(E2E) ./test/e2e

test-nodes: nodes ## Run the tests on real kubelets. It needs root on Linux.
	$(E2E) -exec '$(DELEGATE)' ./test/nodes

demo-nodes: nodes ## Play a rise and a fall of a real service on real kubelets. It needs root on Linux.
	$(DELEGATE) bin/sandbox demo-nodes

# On cgroup v2, only a cgroup that holds no other process can hand its controllers down.
DELEGATE = $(if $(wildcard /sys/fs/cgroup/cgroup.controllers),systemd-run --quiet --scope -p Delegate=yes,env)

nodes: build control-plane bin/nodes/kubelet
	$(MAKE) -s image chart DIST=bin/nodes IMAGE=tidegate IMAGE_PLATFORMS=linux/$$(go env GOARCH)

bin/nodes/kubelet:
	micromamba create -q -y -p $(CURDIR)/bin/kubelet-$(OLDEST_KUBE) -c conda-forge kubernetes-node=$(OLDEST_KUBE)
	install -D bin/kubelet-$(OLDEST_KUBE)/bin/kubelet $@

test-kueue: build control-plane kueue ## Run the tests against real Kueue.
	$(E2E) ./test/kueue

# Some of them listen on every interface, so the tests get a network that has only loopback.
test-neighbours: build control-plane $(NEIGHBOURS) ## Run the tests against real Karpenter, LeaderWorkerSet, JobSet, KubeRay and Argo Rollouts. It needs Linux.
	$(E2E) -exec 'unshare --net --map-root-user' ./test/neighbours

bin/neighbours/%/controller: hack/neighbours/%/go.mod
	@echo "Building $* from its Go module. A first build takes a few minutes on 2 cores."
	tool=$$(go -C $(<D) list tool); go -C $(<D) build -ldflags '-s -w' -o $(CURDIR)/$@.new $$tool && \
		cd $$(go -C $(<D) list -f '{{.Module.Dir}}' $$tool) && install -m 644 $(manifests-$*) $(CURDIR)/$(@D)
	mv $@.new $@

test-cgroup-v2: nodes ## Run the agent's test on real kubelets in a QEMU guest that has cgroup v2. It needs root on Debian.
	go test -c -o bin/guest/nodes.test ./test/nodes
	hack/guest/run $(CURDIR)/bin/guest/nodes.test -test.v -test.run PageCache -test.timeout=45m

test-release: build control-plane $(RELEASED_DIRS) ## Upgrade from each release, and install from make dist and from a clone.
	TIDEGATE_RELEASED_DIRS='$(RELEASED_DIRS)' TIDEGATE_OLDEST_KUBE_DIR=$(wildcard $(OLDEST_KUBE_DIR)) $(E2E) ./test/release

$(CURDIR)/bin/released-%:
	rm -rf $@.new && mkdir -p $@.new && git archive $* | tar -x -C $@.new
	cd $@.new && $(BUILD) -o bin/ ./cmd/controller ./cmd/scheduler
	mv $@.new $@

$(OLDEST_KUBE_DIR)/kube-apiserver:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set OLDEST_KUBE_DIR to a folder with the Kubernetes $(OLDEST_KUBE) servers."; exit 1; }
	micromamba create -q -y -p $(abspath $(OLDEST_KUBE_DIR)/..) -c conda-forge kubernetes-server=$(OLDEST_KUBE)

test-model: ## Run the planner through 100,000 random histories, and releases through 2,000.
	go test ./pkg/rollout/modeltest -run '^TestModel$$' -count=1 -timeout=0 -histories=2000
	go test ./pkg/tide/modeltest -run '^TestModel$$' -count=1 -timeout=0 -histories=100000

bench: build control-plane $(lastword $(RELEASED_DIRS)) ## Measure each target beside its baseline. BENCH=regexp picks some.
	TIDEGATE_RELEASED_DIRS='$(RELEASED_DIRS)' go test -run '^$$' -bench '$(BENCH)' -v -benchtime=1x -timeout=3h ./test/bench

lint: ## Run golangci-lint and go vet.
	$(TOOL) golangci-lint run ./...
	go vet ./...

generate: ## Regenerate the CRDs, the deep copies and the API reference.
	$(TOOL) controller-gen object crd:generateEmbeddedObjectMeta=true paths=./api/... output:crd:dir=manifests/crds
	go run ./hack/apidocs >docs/api.md

verify: ## Fail if a generated file or go.mod is out of date.
	@sum() { cat manifests/crds/* api/*/zz_*.go docs/api.md | cksum; }; before=$$(sum); $(MAKE) -s generate || exit 1; \
		test "$$before" = "$$(sum)" || { echo "Generated files were out of date. Commit what make generate wrote."; exit 1; }
	go mod tidy -diff

install-plugin: ## Copy kubectl tide to BINDIR, by default where go install puts it.
	$(BUILD) -o bin/ ./cmd/kubectl-tide
	install -d '$(BINDIR)'
	install bin/kubectl-tide hack/kubectl_complete-tide '$(BINDIR)'
	@case ":$$PATH:" in *":$(BINDIR):"*) ;; *) echo "Add $(BINDIR) to your PATH." ;; esac

install: build control-plane install-plugin ## Copy the servers and the sandbox there too.
	install -d '$(BINDIR)/kube'
	install bin/kube/* '$(BINDIR)/kube'
	install bin/controller bin/scheduler bin/nodeagent bin/sandbox '$(BINDIR)'

servers:
	@$(call cross,$(IMAGE_PLATFORMS),./cmd/controller ./cmd/scheduler ./cmd/nodeagent)

image: servers ## Write the image to dist/ as an OCI archive. It needs no Docker.
	$(RELEASE) image $(IMAGE_PLATFORMS)

push: servers chart ## Push the image to IMAGE, and write the manifests that name it.
	$(RELEASE) push $(IMAGE_PLATFORMS)

chart: ## Write install.yaml and the Helm chart to dist/.
	$(RELEASE) chart

dist: image ## Write a whole release to dist/: image, manifests, chart, plugin archives, krew manifest, checksums.
	@$(call cross,$(PLUGIN_PLATFORMS),./cmd/kubectl-tide)
	$(RELEASE) dist $(PLUGIN_PLATFORMS)

clean: ## Remove what was built.
	rm -rf bin dist
