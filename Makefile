# One set of build flags everywhere, so that Kubernetes is compiled once.
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
KUBE_VERSION := $(shell awk '$$1 == "k8s.io/kubernetes" {print $$2}' go.mod)
KUBE_STAMP := -X k8s.io/component-base/version.gitVersion=$(KUBE_VERSION)
OLDEST_KUBE := 1.34.3
# A folder with kube-apiserver, kube-controller-manager and kube-scheduler of the oldest release.
OLDEST_KUBE_DIR ?= $(CURDIR)/bin/kube-$(OLDEST_KUBE)/bin
TOOL := go tool -modfile=hack/tools/go.mod
RUN ?= .
BENCH ?= .

.PHONY: help build control-plane sandbox demo test test-1.34 test-model bench lint generate verify clean

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9.-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' Makefile

build: ## Build Tidegate's binaries into bin/.
	@test -e bin/scheduler || echo "Building Tidegate. It contains kube-scheduler, so a first build takes about 5 minutes on 2 cores."
	go build -ldflags '-s -w $(KUBE_STAMP) -X tidegate.dev/tidegate/internal/version.Version=$(VERSION)' -o bin/ ./cmd/...

control-plane: bin/kube/etcd ## Build the sandbox's etcd, Kubernetes, kubectl and KWOK into bin/kube/.

bin/kube/etcd: go.mod
	@echo "Building etcd, Kubernetes $(KUBE_VERSION) and KWOK from their Go modules. A first build takes about 5 more minutes on 2 cores."
	go build -ldflags '-s -w $(KUBE_STAMP)' -o bin/kube/ tool
	mv bin/kube/server $@ && touch $@

sandbox: build control-plane ## Run a local cluster with Tidegate until Ctrl-C.
	bin/sandbox

demo: build control-plane ## Play a day of load in two minutes. TRACE=file.csv plays a real one.
	bin/sandbox demo $(if $(TRACE),--trace='$(TRACE)')

test: build control-plane ## Run the unit, model and end-to-end tests. RUN=regexp picks some.
	go test -run '$(RUN)' $$(go list ./... | grep -v /test/)
	go test -run '$(RUN)' -count=1 -timeout=30m -parallel=4 ./test/e2e

test-1.34: build control-plane $(OLDEST_KUBE_DIR)/kube-apiserver ## Run the end-to-end tests on the oldest supported Kubernetes.
	TIDEGATE_KUBE_DIR=$(OLDEST_KUBE_DIR) go test -run '$(RUN)' -count=1 -timeout=30m -parallel=4 ./test/e2e

$(OLDEST_KUBE_DIR)/kube-apiserver:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set OLDEST_KUBE_DIR to a folder with the Kubernetes $(OLDEST_KUBE) servers."; exit 1; }
	micromamba create -q -y -p $(abspath $(OLDEST_KUBE_DIR)/..) -c conda-forge kubernetes-server=$(OLDEST_KUBE)

test-model: ## Run the planner through 100,000 random histories.
	go test ./pkg/tide/plan -run '^TestModel$$' -count=1 -timeout=0 -histories=100000

bench: build control-plane ## Measure each target beside its baseline. BENCH=regexp picks some.
	go test -run '^$$' -bench '$(BENCH)' -benchtime=1x -timeout=60m ./test/bench

lint: ## Run golangci-lint and go vet.
	$(TOOL) golangci-lint run ./...
	go vet ./...

generate: ## Regenerate the CRDs and deep copies.
	$(TOOL) controller-gen object crd:generateEmbeddedObjectMeta=true paths=./api/... output:crd:dir=manifests/crds

verify: ## Fail if a generated file or go.mod is out of date.
	@sum() { cat manifests/crds/* api/*/zz_*.go | cksum; }; before=$$(sum); $(MAKE) -s generate || exit 1; \
		test "$$before" = "$$(sum)" || { echo "Generated files were out of date. Commit what make generate wrote."; exit 1; }
	go mod tidy -diff

clean: ## Remove what was built.
	rm -rf bin
