export GOTOOLCHAIN := go1.27.3
export CGO_ENABLED := 0
# Tests start many processes, and each would compile Lightning or transformers anew.
unexport PYTHONDONTWRITEBYTECODE

PYTHON ?= python3
VENV ?= .venv
DIST ?= dist
QEMU_ARM64 ?= qemu-aarch64-static
PLATFORMS ?= darwin/arm64 darwin/amd64 linux/arm64
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT ?= .tools/$(GOLANGCI_LINT_VERSION)/golangci-lint
CONDA_TOOLS := kubernetes-helm=4 kubernetes-server=1.34 kubernetes-client=1.34 docker-compose=5 seaweedfs=4 actionlint=1
# conda-forge's buildx does not state its version, so only a Compose that can build without it will do.
CONTAINER_TOOLS := docker-cli=29 docker-buildx=0.34 docker-compose=2.40 coredns=1.8
CONTAINER_PACKAGES := docker.io containerd runc tini containernetworking-plugins busybox-static \
	iptables libip4tc2 libip6tc2 libxtables12 libdevmapper1.02.1 libseccomp2
CONTAINER_WHEELS := "numpy==2.4.*" "jinja2==3.1.*" hatchling editables six idna
export PATH := $(CURDIR)/.tools/conda/bin:$(PATH)

.PHONY: build wheel demo deploy-tools container-tools test test-go test-python test-compose test-kubernetes test-race test-training test-nemo test-oldest test-arm64 cross lint bench bench-other bench-gpu performance clean

build:
	go build -o bin/ ./cmd/...

# GOOS and GOARCH choose another platform.
wheel: $(VENV)/.with-numpy
	$(VENV)/bin/pip wheel --quiet --no-deps --wheel-dir $(DIST) .

demo: build $(VENV)/.with-numpy
	$(VENV)/bin/python examples/make_corpus.py
	$(VENV)/bin/python examples/stream.py

# Both suites spend much of their time waiting, so they run side by side.
test: $(VENV)/.with-test
	$(MAKE) --no-print-directory -j2 test-go test-python

test-go: $(VENV)/.with-test
	go test ./...
	go test -tags purego ./internal/dsp ./internal/audio/... ./tests/batches

test-python: build $(VENV)/.with-test
	go build -o bin/ ./tests/e2e/servers
	$(VENV)/bin/python -m pytest

# The race detector needs a C compiler. It cannot see into the processes that tests/deploy and
# tests/e2e start. The codecs and kernels start no goroutine, and tests/batches calls them from many.
WITHOUT_RACES := /tests/(deploy|e2e)|/internal/dsp|/internal/audio(/(aac|flac|mp3|opus|vorbis))?$$
test-race: $(VENV)/.with-test
	CGO_ENABLED=1 go test -race -short $$(go list ./... | grep -Ev '$(WITHOUT_RACES)')

# These need root. Each starts a container engine of its own, which the machine's network and files do not notice.
# Both the shell and go split the value of -exec at spaces, so it is quoted twice.
ISOLATED_TEST := go test -exec '"$(CURDIR)/tests/deploy/isolate"' -count 1 -timeout 40m -v ./tests/deploy
test-compose: container-tools $(VENV)/.with-test
	$(ISOLATED_TEST) -run TestImagesAndCompose

test-kubernetes: container-tools deploy-tools $(VENV)/.with-test
	$(ISOLATED_TEST) -run TestTheChartOnAKubelet

# Real trainings and installations, which take minutes.
test-training: build $(VENV)/.with-test
	go build -o bin/ ./tests/e2e/servers
	$(VENV)/bin/python -m pytest tests/training --ignore-glob "*/test_nemo_*"

test-nemo: build .tools/nemo/.installed
	.tools/nemo/bin/python -m pytest tests/training/test_nemo_*.py

# The adapters on the oldest trainers that they accept. These go in front of the environment's own, with
# the versions of other packages that they need. Plugins that the hidden versions declare would not load.
OLDEST := accelerate==1.10.0 lightning==2.4.0 transformers==4.57.1 datasets==4.0.0 huggingface-hub==0.36.2 tokenizers==0.22.2
test-oldest: build .tools/oldest/.installed
	PYTHONPATH="$(CURDIR)/.tools/oldest" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		$(VENV)/bin/python -m pytest tests/python/test_huggingface.py tests/python/test_lightning.py

test-arm64:
	GOARCH=arm64 go test -short -exec $(QEMU_ARM64) ./internal/dsp ./internal/array ./tests/batches \
		./internal/audio $(addprefix ./internal/audio/,aac flac mp3 opus pcm vorbis)

cross:
	for target in $(PLATFORMS); do \
		GOOS=$${target%/*} GOARCH=$${target#*/} go build -o bin/$$target/ ./cmd/... || exit; \
	done

lint: $(GOLANGCI_LINT) $(VENV)/.with-test
	$(GOLANGCI_LINT) run
	cd internal/dsp/gen && "$(abspath $(GOLANGCI_LINT))" run
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

# CORPUS names a folder of real speech, which is measured as well as the synthetic one.
# BENCH holds rows and options. This runs bench/$(2) on the build and the package of checkout $(1).
measure = SPEECHFEED_BIN="$(1)/bin/speechfeed" PYTHONPATH="$(1)/python" \
	$(VENV)/bin/python bench/$(2) $(if $(CORPUS),--corpus "$(CORPUS)") $(BENCH)

bench: build $(VENV)/.with-bench
	go build -o bin/ ./bench/probe ./tests/e2e/servers
	$(call measure,.,run.py --json bin/bench.json)

# Measures the checkout OTHER, and sets it beside this one's results from the last `make bench`.
bench-other: $(VENV)/.with-bench
	$(if $(OTHER),,$(error name a checkout, as in: make bench-other OTHER=../old))
	$(if $(wildcard bin/bench.json),,$(error there is nothing to compare with: run make bench first))
	cd "$(OTHER)" && go build -o bin/ ./cmd/... ./bench/probe
	$(call measure,$(OTHER),run.py --json bin/bench-other.json)
	$(VENV)/bin/python bench/compare.py bin/bench-other.json bin/bench.json

bench-gpu: build $(VENV)/.with-bench
	$(call measure,.,gpu.py)

# Rewrites the figures of docs/performance.md, its chart and the README.
performance: bench
	$(VENV)/bin/python bench/report.py bin/bench.json

# Without these the tests of the chart, the compose file, the workflow and S3 skip.
deploy-tools: .tools/conda/.installed

# The builds of the images have no network, so all that they download must be here first.
container-tools: .tools/containers/.installed
	go mod download

clean:
	rm -rf bin dist .tools .venv examples/corpus examples/tasks/data

$(VENV)/.with-numpy: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

# uv unpacks PyTorch and the other peers faster than pip.
$(VENV)/.with-%: $(VENV)/.with-numpy
	$(VENV)/bin/pip install --quiet uv
	$(VENV)/bin/uv pip install --quiet --python $(VENV) --editable ".[$*]"
	touch $@

.tools/oldest/.installed: Makefile | $(VENV)/.with-test
	rm -rf $(@D)
	$(VENV)/bin/uv pip install --quiet --python $(VENV) --target $(@D) --no-deps $(OLDEST)
	touch $@

# NeMo needs older versions of some peers. It gets an environment of its own, which finds the others in the tests'.
SITE_PACKAGES := -c "import site; print(site.getsitepackages()[0])"
.tools/nemo/.installed: | $(VENV)/.with-test
	$(VENV)/bin/python -m venv --clear --without-pip $(@D)
	$(VENV)/bin/python $(SITE_PACKAGES) > "$$($(@D)/bin/python $(SITE_PACKAGES))/peers.pth"
	$(@D)/bin/python -m pip install --quiet --no-compile "nemo_toolkit[asr]==3.0.*"
	touch $@

.tools/conda/.installed: Makefile
	micromamba create --quiet --yes --prefix "$(abspath $(@D))" --override-channels --channel conda-forge $(CONDA_TOOLS)
	touch $@

# Debian's packages are only unpacked, since installing them would start an engine on this machine.
.tools/containers/.installed: Makefile | $(VENV)/.with-numpy
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix "$(abspath $(@D))/conda" --override-channels --channel conda-forge $(CONTAINER_TOOLS)
	cd $(@D) && apt-get download -qq $(CONTAINER_PACKAGES) && for package in *.deb; do dpkg -x $$package debian && rm $$package || exit; done
	$(VENV)/bin/pip download --quiet --only-binary :all: --dest $(@D)/wheels $(CONTAINER_WHEELS)
	touch $@

.tools/%/golangci-lint:
	GOBIN="$(abspath $(@D))" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
