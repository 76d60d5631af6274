INSTALL := test/tools/install.sh

.PHONY: build test soak lint demo bench

build:
	CGO_ENABLED=0 go build -o bin/rollcall ./cmd/rollcall

# Two packages at a time: several of them start a control plane of their own.
test:
	@$(INSTALL) servers >/dev/null
	@$(INSTALL) browser >/dev/null
	go test -race -vet=off -p 2 -timeout 20m ./...

# The fault suite at length. Each process's log is kept under bin/_artifacts.
SEED ?= 1
soak:
	@$(INSTALL) servers >/dev/null
	@mkdir -p bin
	go test ./test/soak -v -count 1 -timeout 30m -artifacts -outputdir $(CURDIR)/bin -long -seed $(SEED)

# The race flag only lets the linters reuse what the tests have compiled.
lint: export GOFLAGS += -race
lint:
	go vet ./...
	bin=$$($(INSTALL) linter) && "$$bin/golangci-lint" run ./... && "$$bin/actionlint"
	bin=$$($(INSTALL) servers) && "$$bin/helm" lint --quiet --strict charts/rollcall

# Built and then exec'd, so that Ctrl-C reaches the demo itself and it can clean up.
demo:
	@$(INSTALL) servers >/dev/null
	go build -o bin/demo ./test/demo
	@exec bin/demo $(if $(filter 1,$(ONCE)),-once)

# About a quarter of an hour, on a quiet Linux machine. ONLY=memory,latency takes just those measures.
bench:
	@$(INSTALL) servers >/dev/null
	go build -o bin/bench ./test/bench
	@exec bin/bench $(if $(ONLY),-only $(ONLY))
