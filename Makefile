# Everything that is fetched or built lands in .cache/ and bin/. No target needs root.
CACHE := $(CURDIR)/.cache
CLIS ?= $(CACHE)/clis
PREVIOUS_CLIS := $(CACHE)/previous-clis
JAEGER := github.com/jaegertracing/jaeger/cmd/jaeger@v1.75.0
PREFIX ?= $(HOME)/.local
NPM_INSTALL := npm install --ignore-scripts --no-audit --no-fund --loglevel=error

export CGO_ENABLED := 0
export AGENTSHIM_TEST_CLIS := $(CLIS)

.PHONY: unit test-race transcripts build chaos install release vuln test-deploy test-cluster cluster cluster-guest cluster-images run demo test test-slow lint test-clis test-previous-clis fuzz bench deps helpers test-programs system-programs clean

build: ## Build bin/agentshim
	go build -o bin/agentshim ./cmd/agentshim
	@ln -sf agentshim bin/codex-mcp && ln -sf agentshim bin/gemini-mcp

install: build ## Put agentshim, codex-mcp and gemini-mcp in $(PREFIX)/bin
	mkdir -p $(PREFIX)/bin
	install bin/agentshim $(PREFIX)/bin/
	ln -sf agentshim $(PREFIX)/bin/codex-mcp && ln -sf agentshim $(PREFIX)/bin/gemini-mcp

# From a tagged commit: make release RELEASE=--skip=publish
RELEASE ?= --snapshot
release: $(CACHE)/deploy/installed ## Build the archives, the chart and the npm packages in dist/
	rm -rf $(CACHE)/chart
	PATH="$$PATH:$(CACHE)/deploy/bin" goreleaser release --clean $(RELEASE)
	cp $(CACHE)/chart/*.tgz dist/
	node deploy/npm/pack.js

vuln: ## Look for known vulnerabilities; needs Go's database of them
	GOWORK=off go run golang.org/x/vuln/cmd/govulncheck@latest ./cmd/...

run: build ## Start `serve` with the CLIs on PATH, and the pinned ones for those that are not
	@command -v claude >/dev/null && command -v codex >/dev/null && command -v gemini >/dev/null || $(MAKE) -s $(CLIS)/installed
	@PATH="$$PATH:$(CLIS)/node_modules/.bin" exec bin/agentshim serve

demo: build $(CLIS)/installed ## Hold a conversation with each real CLI on a scripted model; needs no key
	@go run ./tools/cmd/demo

# These start many CLIs or browsers, and `test` covers the same features with quicker ones.
# A pattern has one part for each level of subtests, so it has to say where the agent's name stands.
SLOW := TestSlow|TestTheExampleAgents|TestGemini(SaysHowAnAnswerEnded|RemembersAcross|TellsAKey|GoesOnInAMoved|NamesTheModel)
SLOW := $(SLOW)|Test(AConfinedGeminiSays|AnAgentThatCannotReload|CodexSearchesAndCompacts|ARollingRestartUnderLoad|ABacklogOf1000)
SLOW := $(SLOW)|Test(AKillStopsASlowSave|AnyNumberOfTabs|ACrashAndAHung|OneJobAmongHundreds|AModelsErrorComes|TheAttemptsOfABestOf)
SLOW := $(SLOW)|TestATaskBecomesAPullRequest.*/(github|gitlab)
# The agent is on the first level.
SLOW := $(SLOW)|Test(TheOfficialA2AClient|EachCapability).*/(gemini|claude)
SLOW := $(SLOW)|Test(AConversationTravels|ATurnOfTwentySteps|AForkGoes|AConversationGoesOnElsewhere|AWaitGivesItsSlot).*/(gemini|codex)
SLOW := $(SLOW)|Test(EachAgentReviews|ATimedOutTurn|ATurnOnAFullDisk|MainJobOn|RealWorkRunsInASandbox|EachRealCLIAsAClient).*/gemini
SLOW := $(SLOW)|Test(AConversationCrosses|WorkComesBack|AnUntestedVersion|AStatedWait|ModelFailures|AnAgentWhoseKey).*/gemini
SLOW := $(SLOW)|Test(LongPrompts|PassingErrors|GarbledOutput|SkillsAndSubagents|TheUsersMCPServers|OnAWorkerTheRepositorys).*/gemini
SLOW := $(SLOW)|Test(AQuestionIsAnswered|AnEditUnderRead|ASteerDuring|ARewindTakesBack|AnImageThat|EventsKeep|WithoutPrices).*/gemini
SLOW := $(SLOW)|Test(FollowUpsGoTo|PromptsAreWords).*/gemini
# The agent is on the second level, below the isolation mode. The worker confines every CLI in the same way.
SLOW := $(SLOW)|Test(OperatorsGive|AModelThatThinks|ATurnCrossesAProxy|AnApprovedCommand|SteersReach|AFailedVerification).*/.*/gemini
SLOW := $(SLOW)|Test(AttachmentsReach|AUsedUpPlan|ABudgetStops|ARepositoryGives|NothingOutlives).*/.*/gemini
SLOW := $(SLOW)|Test(EachPermission|AgentsCannotRead|AnAgentReaches).*/(context|root)/gemini
SLOW := $(SLOW)|Test(AttachmentsReach|AUsedUpPlan|ARepositoryGives|NothingOutlives|OperatorsGive|AModelThatThinks|SteersReach).*/context/codex

# `make lint` does the vetting.
UNIT_TEST := go test -vet=off -count=1 -p 4 -timeout 5m -skip TestSlow ./...

# The race detector needs cgo, and by default sleeps for a second as each test binary exits.
# Gitea has to be fetched, so only `test` has its tests.
unit: ## Run the tests beside the code under the race detector; fetches no program
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 $(UNIT_TEST) -race -skip 'TestSlow|TestGitea'

# With empty caches, compiling everything again for the race detector would take three more minutes.
test: helpers lint ## Lint, then run the unit, adapter and end-to-end tests
	$(UNIT_TEST)
	go test -count=1 -p 1 -parallel 6 -timeout 14m -skip '$(SLOW)' ./tools/...

# Under a root worker, the agent's git takes every file for touched, and so is no judge of what a new .gitattributes leaves alone.
AS_ORDINARY_USER := unshare --map-user=65532 --map-group=65532
test-slow: helpers $(CACHE)/bin/agentshim-released ## Run the tests that `test` leaves out for their time
	go test -count=1 -p 1 -parallel 6 -timeout 45m -run '$(SLOW)' work
	go test -count=1 -parallel 4 ./tools/console -team
	go test -count=1 -exec '$(AS_ORDINARY_USER)' ./tools/e2e -run TestPushesAndDiffsAreAlwaysWhatGitSees -rapid.checks 30

test-race: helpers unit ## Run the unit tests, and the end-to-end tests' binary, under the race detector
	tools/race.sh -skip '$(SLOW)' ./tools/e2e ./tools/chaos ./tools/console

test-previous-clis: helpers $(CACHE)/bin/agentshim-released ## Run the adapters' suite against the versions in clis/previous
	AGENTSHIM_TEST_CLIS=$(PREVIOUS_CLIS) go test -count=1 -parallel 6 -timeout 30m ./tools/adapters

lint: deps
	go vet -tags deploy,cluster work
	$(CACHE)/bin/golangci-lint run ./... ./tools/...
	$(CACHE)/bin/shellcheck .ci/run $(wildcard tools/*.sh tools/*/*.sh tools/cluster/guest/*.sh deploy/*.sh deploy/names/unix/*)
	cd tools/node && npm run --silent lint

# For example: make test-clis CLAUDE=latest CODEX=0.177.4
test-clis: helpers $(CACHE)/bin/agentshim-released ## Run the adapters' suite against other versions of the CLIs
	rm -rf $(CACHE)/other-clis
	$(MAKE) CLIS=$(CACHE)/other-clis $(CACHE)/other-clis/installed OTHER_VERSIONS="$(addprefix @anthropic-ai/claude-code@,$(CLAUDE)) \
		$(addprefix @openai/codex@,$(CODEX)) $(addprefix @google/gemini-cli@,$(GEMINI))"
	AGENTSHIM_TEST_CLIS=$(CACHE)/other-clis go test -count=1 -parallel 6 -timeout 30m ./tools/adapters

# The cluster's tests get a network and processes of their own. The images' need root.
DEPLOY_TEST := go test -count=1 -tags deploy -timeout 40m
test-deploy: helpers release $(CACHE)/bin/jaeger $(CACHE)/crds $(CACHE)/wine ## Test the chart, Compose, the proxies, Jaeger, the releases and the images
	for system in darwin windows; do GOWORK=off GOOS=$$system go vet -trimpath ./cmd/... ./services/worker/process || exit; done
	go build -o $(CACHE)/bin/ ./tools/cmd/model
	$(DEPLOY_TEST) -exec 'unshare --map-root-user --net --mount --pid --fork --mount-proc --kill-child' ./tools/deploy
	$(DEPLOY_TEST) ./tools/release

# For example: make test-cluster RUN=TestCompose
CLUSTER := $(CACHE)/cluster
test-cluster: cluster ## Run the chart's pods and Compose in a QEMU guest; needs root
	go test -count=1 -v -tags cluster -timeout 3h -exec $(CURDIR)/tools/cluster/with-guest.sh -run '$(RUN)' ./tools/cluster

cluster: $(CACHE)/deploy/installed
	@$(MAKE) --no-print-directory -j cluster-guest cluster-images $(CLUSTER)/coredns/installed

cluster-guest:
	tools/cluster/build-guest.sh

cluster-images: $(CACHE)/bin/agentshim-released $(CLUSTER)/released
	GOWORK=off go build -ldflags '-s -w' -o $(CLUSTER)/bin/ ./cmd/agentshim
	go build -buildvcs=false -o $(CLUSTER)/bin/ github.com/nats-io/nats-server/v2
	tools/cluster/build-images.sh

SEED ?= 1
chaos: helpers ## Break each part under load, through 10,000 jobs and 200 faults; then see the checker fail without fencing and without holds
	go test -count=1 -v -timeout 40m ./tools/chaos -chaos.seed $(SEED) -chaos.jobs 10000 -chaos.faults 200
	tools/chaos/without-fencing.sh
	tools/chaos/without-holds.sh

# By count, since Go 1.26 can report the end of a -fuzztime duration as a failure.
fuzz: ## Fuzz each parser with 30,000 inputs
	@set -e; for file in $$(git grep -l '^func Fuzz' -- '*_test.go'); do \
		for name in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
			go test -run '^$$' -fuzz "^$$name$$" -fuzztime 30000x -fuzzminimizetime 100x ./$$(dirname $$file); \
		done; \
	done

transcripts: deps ## Record the adapters' transcripts anew from the pinned CLIs
	go run ./tools/cmd/record

bench: helpers $(CACHE)/bin/agentshim-released $(CACHE)/peers/installed ## Time turns beside the bare CLIs, in one run
	go run ./tools/cmd/bench $(BENCH)

# Fetching and compiling go side by side.
helpers:
	@$(MAKE) --no-print-directory -j test-programs deps

test-programs: build
	go build -o $(CACHE)/bin/ ./tools/cmd/standin github.com/nats-io/nats-server/v2

deps: $(CLIS)/installed $(PREVIOUS_CLIS)/installed $(CACHE)/others/installed tools/node/node_modules/.package-lock.json system-programs

system-programs:
	@tools/system-programs.sh $(CACHE)

# Claude Code's install script only puts its binary in place, and is the one that has to run.
define install-clis
mkdir -p $(@D) && cp $< $(@D)/
cd $(@D) && $(NPM_INSTALL) $(OTHER_VERSIONS) && node node_modules/@anthropic-ai/claude-code/install.cjs
touch $@
endef

$(CLIS)/installed: clis/package.json
	$(install-clis)

$(PREVIOUS_CLIS)/installed: clis/previous/package.json
	$(install-clis)

# What the last release has stored must open in this one. Building it needs the repository's history.
RELEASED := 5a2fc7a
$(CACHE)/bin/agentshim-released:
	rm -rf $(CACHE)/released && mkdir -p $(CACHE)/released
	git archive --output $(CACHE)/released.tar $(RELEASED) && tar -xf $(CACHE)/released.tar -C $(CACHE)/released
	cd $(CACHE)/released && GOWORK=off go build -buildvcs=false -o $@ ./cmd/agentshim
	rm -rf $(CACHE)/released $(CACHE)/released.tar

$(CLUSTER)/released:
	mkdir -p $@.new && git archive --output $@.tar $(RELEASED) && tar -xf $@.tar -C $@.new && rm $@.tar && mv $@.new $@

$(CLUSTER)/coredns/installed:
	micromamba create --yes --quiet --prefix $(@D) --channel conda-forge coredns
	touch $@

$(CACHE)/others/installed: tools/adapters/others/package.json
	mkdir -p $(@D) && cp $< $(@D)/ && cd $(@D) && $(NPM_INSTALL) && node node_modules/opencode-ai/postinstall.mjs
	touch $@

$(CACHE)/peers/installed: tools/cmd/bench/peers/package.json
	mkdir -p $(@D) && cp $< $(@D)/ && cd $(@D) && $(NPM_INSTALL) && chmod +x node_modules/@sandbox-agent/cli-*/bin/*
	touch $@

tools/node/node_modules/.package-lock.json: tools/node/package-lock.json
	cd tools/node && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

# Its go.mod has a replace directive, which `go install` refuses.
$(CACHE)/bin/jaeger:
	mkdir -p $(CACHE)/jaeger && cd $(CACHE)/jaeger && export GOWORK=off && echo 'module jaeger' >go.mod && \
		go get $(JAEGER) && go build -o $@ $(firstword $(subst @, ,$(JAEGER)))

# The definitions of the other projects' resources that the chart can make.
$(CACHE)/crds:
	mkdir -p $@.new && cd $@.new && export GOWORK=off && echo 'module crds' >go.mod && for source in \
		sigs.k8s.io/gateway-api@v1.3.0:config/crd/standard/*_httproutes.yaml \
		github.com/kedacore/keda/v2@v2.17.2:config/crd/bases/*_scaledobjects.yaml \
		github.com/prometheus-operator/prometheus-operator@v0.85.0:example/prometheus-operator-crd/*_servicemonitors.yaml \
		github.com/prometheus-operator/prometheus-operator@v0.85.0:example/prometheus-operator-crd/*_prometheusrules.yaml; do \
		go mod download $${source%:*} && install -m 644 "$$(go env GOMODCACHE)"/$${source%:*}/$${source#*:} . || exit; done
	mv $@.new $@

# Go's programs need Wine 9 or later.
$(CACHE)/wine:
	rm -rf $@.new && mmdebstrap --variant=essential --include=wine,wine64 --skip=output/dev trixie $@.new && mv $@.new $@

$(CACHE)/deploy/installed:
	micromamba create --yes --quiet --prefix $(@D) --channel conda-forge \
		kubernetes-server=1.34.3 kubernetes-client etcd kubernetes-helm=4.2.0 docker-compose redis-server traefik nginx prometheus buildah goreleaser
	touch $@

clean:
	rm -rf bin dist $(CACHE) tools/node/node_modules
