# Builds the release archives into dist/. See docs/developing.md.
version: 2
project_name: waybill

before:
  hooks:
    - mkdir -p completions
    - sh -c 'for shell in bash zsh fish; do go run ./cmd/waybill completion $shell >completions/waybill.$shell || exit; done'

builds:
  - main: ./cmd/waybill
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    # The Go tool stamps the version from the tag, as it does for `go install`.
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - files: [LICENSE, README.md, CHANGELOG.md, completions/*]

checksum:
  name_template: checksums.txt

changelog:
  disable: true
