version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - nilnesserr
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
  settings:
    depguard:
      rules:
        change:
          list-mode: strict
          files: ["**/change/*.go", "!$test"]
          allow: [$gostd]
        capture:
          files: ["**/capture/**", "**/triggers/**", "!$test"]
          deny:
            - { pkg: tailrace/apply, desc: capture and apply meet only in the log }
        apply:
          files: ["**/apply/**", "!$test"]
          deny:
            - { pkg: tailrace/capture, desc: capture and apply meet only in the log }
            - { pkg: tailrace/triggers, desc: capture and apply meet only in the log }
        # In lax mode the longest matching prefix decides, so an engine may import its own packages.
        postgres:
          list-mode: lax
          files: ["**/postgres/**", "!$test"]
          allow: [tailrace/internal/dialect/postgres, tailrace/capture/postgres]
          deny: &other-engines
            - { pkg: tailrace/internal/dialect/, desc: no engine imports another }
            - { pkg: tailrace/capture/, desc: no engine imports another }
            - { pkg: tailrace/triggers/, desc: no engine imports another }
        mysql:
          list-mode: lax
          files: ["**/mysql/**", "!$test"]
          allow: [tailrace/internal/dialect/mysql, tailrace/capture/mysql]
          deny: *other-engines
        sqlite:
          list-mode: lax
          files: ["**/sqlite/**", "!$test"]
          allow: [tailrace/internal/dialect/sqlite]
          deny: *other-engines
        sqlserver:
          list-mode: lax
          files: ["**/sqlserver/**", "!$test"]
          allow: [tailrace/internal/dialect/sqlserver]
          deny: *other-engines
        duckdb:
          list-mode: lax
          files: ["**/duckdb/**", "!$test"]
          allow: [tailrace/internal/dialect/duckdb]
          deny: *other-engines
        shared-code:
          files:
            - "**/apply/*.go"
            - "**/apply/staged/*.go"
            - "**/capture/*.go"
            - "**/config/*.go"
            - "**/internal/daemon/*.go"
            - "**/internal/dialect/*.go"
            - "**/jobs/**"
            - "**/publish/*.go"
            - "**/subscribe/*.go"
            - "!$test"
          deny:
            - { pkg: tailrace/internal/dialect/, desc: only the command chooses an engine }
            - { pkg: tailrace/capture/, desc: only the command chooses an engine }
        judges:
          list-mode: lax
          files: ["**/internal/oracle/**", "**/internal/bench/**", "**/internal/rig/**", "**/e2e/**"]
          allow: [tailrace/internal/oracle, tailrace/internal/tdstest, tailrace/internal/rig, tailrace/internal/sqlgen, tailrace/internal/testdb, tailrace/internal/fault]
          deny:
            - { pkg: tailrace/, desc: the product is judged from outside and never by its own code }

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
