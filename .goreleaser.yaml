version: 2
project_name: rollcall

builds:
  - main: ./cmd/rollcall
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    # Go stamps the tag into the build information, which `rollcall version` prints.
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  # With no version in the name, releases/latest/download/NAME is a lasting address.
  - name_template: "{{ .ProjectName }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE, "README*", "CHANGELOG*", config.example.yaml, docs, deploy]

checksum:
  name_template: checksums.txt

release:
  prerelease: auto
