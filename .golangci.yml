version: "2"
run:
  tests: true
linters:
  default: standard
  exclusions:
    rules:
      - path: _test\.go
        linters: [errcheck]
        source: '^\s*defer '
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
