version: "2"
run:
  build-tags: [deploy, cluster]
linters:
  default: standard
  enable: [copyloopvar, errorlint, gocritic, gocyclo, lll, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    gocyclo:
      min-complexity: 22
    lll:
      line-length: 140
      tab-width: 4
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/agentshim]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
