export TAILRACE_TEST_SERVERS ?= /opt/tailrace-test

# Many tests mostly wait for a server, so more of them run than there are cores. `make lint` runs vet.
GO_TEST = go test -p 2 -parallel 4 -vet off -ldflags '-s -w' -timeout 30m
# The slowest package starts first.
PACKAGES = ./e2e ./...
GOLANGCI_LINT = $(TAILRACE_TEST_SERVERS)/golangci-lint/bin/golangci-lint
# Cached findings name the checkout that they came from, and lose their nolint comments once that is gone.
export GOLANGCI_LINT_CACHE = $(CURDIR)/.cache/lint

.PHONY: schemas build package test test-all test-sqlserver soak bench lint

build:
	go build -o tailrace ./cmd/tailrace

# Writes a .deb, an .rpm and a tarball to dist/.
package:
	packaging/build

# Rewrites the JSON Schemas in docs/ from the Go types.
schemas:
	TAILRACE_WRITE_SCHEMAS=1 go test -count 1 -run PublishedSchema ./config ./jobs/spec

test:
	scripts/install-tools servers test-programs
	$(GO_TEST) $(PACKAGES)

test-all:
	scripts/install-tools servers more-servers test-programs
	TAILRACE_TEST_ALL=1 $(GO_TEST) $(PACKAGES)

# Needs TAILRACE_TEST_SQLSERVER; see docs/targets.md.
test-sqlserver:
	scripts/install-tools servers test-programs
	$(GO_TEST) -count 1 -tags sqlserver -run '/^sqlserver$$' ./internal/dialect/conformance
	$(GO_TEST) -count 1 -tags sqlserver -run SQLServer ./capture/sqlserver ./e2e

# For example: make soak FOR=20m
FOR ?= 5m
soak:
	scripts/install-tools servers
	go test ./e2e -run Generated -parallel 5 -timeout 0 -count 1 -soak $(FOR)

# For example: make bench ARGS='-only tpcb,load -scale 0.1'
bench:
	scripts/install-tools servers peers test-programs
	go run ./internal/bench $(ARGS)

lint:
	scripts/install-tools linter
	go vet -tags faults ./...
	go vet -tags '' ./internal/fault
	go vet -tags faults,sqlserver ./internal/dialect/conformance ./capture/sqlserver ./e2e
	$(GOLANGCI_LINT) run --build-tags faults ./...
	GOFLAGS= $(GOLANGCI_LINT) run ./internal/fault
