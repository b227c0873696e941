version: "2"

run:
  timeout: 20m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - makezero
    - mirror
    - misspell
    - nilerr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions: # printing to a terminal or a buffer
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocritic:
      disabled-checks:
        - captLocal # M, N and K are the field's own names
        - exitAfterDefer
        - ifElseChain
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB,*testing.B" }]
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
  exclusions:
    rules:
      - # A deferred Close of something only read has no error worth reporting.
        linters: [errcheck]
        source: 'defer .*\.Close\(\)'
      - # Methods of internal types mostly implement an interface that is documented.
        linters: [revive]
        path: (^|/)internal/
        text: "exported method"
      - # These mirror Khronos' structures, and a test checks every field by its name.
        linters: [unused]
        path: runtime/vulkan/structures\.go$
      - # The comparison is in the pointer checks that cgo generates.
        linters: [gocritic]
        path: _cgo\.go$
        text: dupSubExpr

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/trivet/trivet]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
