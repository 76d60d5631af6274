INSTALL := test/tools/install.sh

.PHONY: build test lint demo

build:
	CGO_ENABLED=0 go build -o bin/rollcall ./cmd/rollcall

# Two packages at a time: several of them start a control plane of their own.
test:
	@$(INSTALL) servers >/dev/null
	@$(INSTALL) browser >/dev/null
	go test -race -p 2 -timeout 10m ./...

lint:
	go vet ./...
	bin=$$($(INSTALL) linter) && "$$bin/golangci-lint" run ./...

# Built and then exec'd, so that Ctrl-C reaches the demo itself and it can clean up.
demo:
	@$(INSTALL) servers >/dev/null
	go build -o bin/demo ./test/demo
	@exec bin/demo $(if $(filter 1,$(ONCE)),-once)
