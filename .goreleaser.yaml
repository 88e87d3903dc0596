version: 2
project_name: agentshim

before:
  hooks:
    - helm package deploy/helm/agentshim --version {{ .Version }} --app-version v{{ .Version }} --destination .cache/chart

builds:
  - main: ./cmd/agentshim
    env: [CGO_ENABLED=0, GOWORK=off]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release=v{{ .Version }}"]

archives:
  - name_template: "agentshim_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    format_overrides: [{ goos: windows, formats: [zip] }]
    files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - SECURITY.md
      - docs
      - { src: 'deploy/names/{{ if eq .Os "windows" }}windows{{ else }}unix{{ end }}/*', strip_parent: true }
      - { src: deploy/boot/*, dst: boot, strip_parent: true }

checksum:
  name_template: checksums.txt
  extra_files: &chart [{ glob: ".cache/chart/agentshim-{{ .Version }}.tgz" }]

release:
  draft: true
  extra_files: *chart

changelog:
  disable: true
