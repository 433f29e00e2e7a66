# Sample Prometheus rules for Tailrace. Name this file under rule_files, and set the thresholds to your needs.
groups:
  - name: tailrace
    rules:
      - alert: TailraceDown
        expr: up{job="tailrace"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Tailrace at {{ $labels.instance }} does not answer
          description: While it is down, its sources keep their changes. See `journalctl -u tailrace`.

      - alert: TailraceLagging
        expr: |
          tailrace_lag_seconds > 300
            unless ignoring (state) tailrace_subscriber_state{state="paused"} == 1
            unless on (instance, source) tailrace_source_state{state="paused"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} is {{ $value | humanizeDuration }} behind {{ $labels.source }}"
          description: "`tailrace status` shows whether the source or the target holds it up."

      - alert: TailraceSubscriberStopped
        expr: tailrace_subscriber_state{state=~"stopped|retrying"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subscriber }} is {{ $labels.state }}"
          description: "`tailrace status` shows its last error."

      - alert: TailraceTablesStopped
        expr: tailrace_tables{state="stopped"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} tables of {{ $labels.subscriber }} are stopped"
          description: "`tailrace status` shows why, and what revives them."

      - alert: TailraceTableStale
        expr: tailrace_table_state{state="stale"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} at {{ $labels.subscriber }} has awaited its reload for an hour"
          description: It takes no changes until then. `tailrace reload` starts that now.

      - alert: TailraceRejects
        # The second part catches those of a load that ended before the first scrape.
        expr: |
          increase(tailrace_rejects_total[15m]) > 0
            or (tailrace_rejects_total > 0 unless tailrace_rejects_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: Values of {{ $labels.table }} are NULL at {{ $labels.subscriber }}, which cannot hold them
          description: The console names the columns. A SQL target keeps the originals in _tailrace_rejects.

      - alert: TailraceVerifyDifference
        expr: tailrace_verify_different_tables > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} tables of {{ $labels.subscriber }} differ from the source"
          description: Run `tailrace verify --repair`.

      - alert: TailraceJobFailed
        expr: tailrace_job_failed == 1
        labels: {severity: warning}
        annotations:
          summary: The job {{ $labels.name }} has failed
          description: The console and `tailrace job history` show the step.

      - alert: TailraceJobOverdue
        expr: time() - tailrace_job_due_timestamp_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: The job {{ $labels.name }} was due {{ $value | humanizeDuration }} ago
          description: Its last run is still going, or it could not start. The daemon's log says which.

      - alert: TailraceLogNearlyFull
        expr: tailrace_log_bytes / tailrace_log_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The log of {{ $labels.source }} is {{ $value | humanizePercentage }} full
          description: "`tailrace status` names the subscriber that it grows for."

      - alert: TailraceSourceRetainsWAL
        expr: tailrace_source_retained_bytes > 10e9
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} keeps {{ $value | humanize }}B of WAL for Tailrace"
          description: Capture is paused or behind, or a transaction has long been open. The source's disk may fill.
