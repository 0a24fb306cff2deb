# Prometheus alert rules. They expect the scrape job "paddock", with an "ensemble" label on the
# targets if it covers more than one ensemble. docs/operations.md says what to do about each.
groups:
  - name: paddock-liveness
    rules:
      - alert: PaddockDown
        expr: up{job="paddock"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: PaddockNotServing
        expr: paddock_serving{job="paddock"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} runs, but has no quorum or is still syncing"
      - alert: PaddockMemberMarked
        expr: paddock_marked{job="paddock"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is blank or damaged, and has not been refilled"
      - alert: PaddockMemberWaiting
        expr: paddock_waiting{job="paddock"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} waits for other members or for you; srvr says why"
      - alert: PaddockFollowerMissing
        expr: >-
          synced_followers{job="paddock"} - synced_non_voting_followers{job="paddock"}
          < quorum_size{job="paddock"} - 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The leader {{ $labels.instance }} lacks a voter"
      - alert: PaddockMemberLagging
        expr: paddock_learner_lag{job="paddock"} > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Member {{ $labels.member }} is far behind the leader"
      - alert: PaddockLeaderChanges
        # Each leader begins an epoch.
        expr: max by (ensemble) (changes(paddock_epoch{job="paddock"}[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "The leader changed more than three times in 30 minutes"
      - alert: PaddockDigestMismatch
        expr: digest_mismatches_count{job="paddock"} > 0
        labels: {severity: critical}
        annotations:
          summary: "The tree of {{ $labels.instance }} differs from its leader's"

  - name: paddock-clients
    rules:
      - alert: PaddockSessionSwing
        expr: >-
          max by (ensemble) (
            abs(global_sessions{job="paddock"} - global_sessions{job="paddock"} offset 5m)
            > 0.25 * global_sessions{job="paddock"} offset 5m + 20
          )
        labels: {severity: warning}
        annotations:
          summary: "Sessions rose or fell by more than a quarter in 5 minutes"
      - alert: PaddockSessionsExpiring
        expr: >-
          increase(stale_sessions_expired{job="paddock"}[5m])
          > 0.1 * global_sessions{job="paddock"} + 10
        labels: {severity: warning}
        annotations:
          summary: "More than a tenth of the sessions expired in 5 minutes"
      - alert: PaddockClientsLimited
        expr: >-
          rate(paddock_address_requests_delayed_total{job="paddock"}[5m]) > 0
          or rate(paddock_identity_requests_delayed_total{job="paddock"}[5m]) > 0
          or rate(paddock_connections_delayed_total{job="paddock"}[5m]) > 0
          or rate(paddock_handshakes_throttled_total{job="paddock"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A rate limit keeps holding clients of {{ $labels.instance }} back"
      - alert: PaddockDescriptorsLow
        expr: >-
          open_file_descriptor_count{job="paddock"}
          > 0.8 * max_file_descriptor_count{job="paddock"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its descriptor limit"

  - name: paddock-disks
    rules:
      - alert: PaddockFsyncSlow
        expr: rate(fsynctime_sum{job="paddock"}[5m]) / rate(fsynctime_count{job="paddock"}[5m]) > 25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The mean fsync on {{ $labels.instance }} takes over 25 ms"
      - alert: PaddockFsyncStalled
        expr: increase(paddock_slow_fsyncs_total{job="paddock"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "An fsync on {{ $labels.instance }} passed fsync.warningthresholdms"
      - alert: PaddockDiskFilling
        expr: >-
          paddock_log_disk_free_bytes{job="paddock"}
          < 0.1 * paddock_log_disk_total_bytes{job="paddock"}
          or paddock_data_disk_free_bytes{job="paddock"}
          < 0.1 * paddock_data_disk_total_bytes{job="paddock"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A disk of {{ $labels.instance }} is over 90% full"
      - alert: PaddockFilesSetAside
        expr: paddock_set_aside_damaged{job="paddock"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} found its files damaged, and set them aside"
      - alert: PaddockSnapshotsFailing
        expr: increase(snapshot_error_count{job="paddock"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} failed to write a snapshot"
