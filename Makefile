# Everything that is fetched or built lands in .cache/ and bin/. No target needs root.
CACHE := $(CURDIR)/.cache
CLIS ?= $(CACHE)/clis
LINTER := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
NPM_INSTALL := npm install --ignore-scripts --no-audit --no-fund --loglevel=error

export CGO_ENABLED := 0
export AGENTSHIM_TEST_CLIS := $(CLIS)

.PHONY: build run demo test lint test-clis fuzz bench deps helpers clean

build: ## Build bin/agentshim
	go build -o bin/agentshim ./cmd/agentshim
	@ln -sf agentshim bin/codex-mcp && ln -sf agentshim bin/gemini-mcp

run: build ## Start `serve` with the CLIs on PATH, and the pinned ones for those that are not
	@command -v claude >/dev/null && command -v codex >/dev/null && command -v gemini >/dev/null || $(MAKE) -s $(CLIS)/installed
	@PATH="$$PATH:$(CLIS)/node_modules/.bin" exec bin/agentshim serve

demo: build $(CLIS)/installed ## Hold a conversation with each real CLI on a scripted model; needs no key
	@go run ./tools/cmd/demo

test: lint helpers ## Lint, then run the unit, adapter and end-to-end tests
	go test -count=1 -p 1 -parallel 6 -timeout 14m work

lint: deps $(CACHE)/bin/golangci-lint
	go vet work
	GOWORK=off GOOS=darwin go vet ./cmd/...
	$(CACHE)/bin/golangci-lint run ./... ./tools/...
	$(CACHE)/bin/shellcheck .ci/run tools/*.sh
	cd tools/node && npm run --silent lint

# For example: make test-clis CLAUDE=latest CODEX=0.170.0
test-clis: helpers ## Run the adapters' suite against other versions of the CLIs
	rm -rf $(CACHE)/other-clis
	$(MAKE) CLIS=$(CACHE)/other-clis $(CACHE)/other-clis/installed OTHER_VERSIONS="$(addprefix @anthropic-ai/claude-code@,$(CLAUDE)) \
		$(addprefix @openai/codex@,$(CODEX)) $(addprefix @google/gemini-cli@,$(GEMINI))"
	AGENTSHIM_TEST_CLIS=$(CACHE)/other-clis go test -count=1 -parallel 6 -timeout 20m ./tools/adapters

fuzz: ## Fuzz each parser for 20 s
	@set -e; for file in $$(git grep -l '^func Fuzz' -- '*_test.go'); do \
		for name in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
			go test -run '^$$' -fuzz "^$$name$$" -fuzztime 20s ./$$(dirname $$file); \
		done; \
	done

bench: helpers $(CACHE)/peers/installed ## Time turns beside the bare CLIs, in one run
	go run ./tools/cmd/bench $(BENCH)

helpers: build deps
	go build -o $(CACHE)/bin/ ./tools/cmd/standin github.com/nats-io/nats-server/v2

deps: $(CLIS)/installed tools/node/node_modules/.package-lock.json
	@tools/system-programs.sh $(CACHE)

# Claude Code's install script only puts its binary in place, and is the one that has to run.
$(CLIS)/installed: clis/package.json
	mkdir -p $(CLIS) && cp $< $(CLIS)/
	cd $(CLIS) && $(NPM_INSTALL) $(OTHER_VERSIONS) && node node_modules/@anthropic-ai/claude-code/install.cjs
	touch $@

$(CACHE)/peers/installed: tools/cmd/bench/peers/package.json
	mkdir -p $(@D) && cp $< $(@D)/ && cd $(@D) && $(NPM_INSTALL) && chmod +x node_modules/@sandbox-agent/cli-*/bin/*
	touch $@

tools/node/node_modules/.package-lock.json: tools/node/package-lock.json
	cd tools/node && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

$(CACHE)/bin/golangci-lint:
	GOBIN=$(CACHE)/bin go install $(LINTER)

clean:
	rm -rf bin $(CACHE) tools/node/node_modules
