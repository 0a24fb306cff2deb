# For `promtool test rules`: a healthy leader raises nothing, and a sick one raises every alert.
rule_files: [../../tools/packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="paddock"}', values: 1x20}
      - {series: 'paddock_serving{job="paddock"}', values: 1x20}
      - {series: 'paddock_marked{job="paddock"}', values: 1x2 0x17}
      - {series: 'paddock_waiting{job="paddock"}', values: 1x2 0x17}
      - {series: 'synced_followers{job="paddock"}', values: 2x20}
      - {series: 'synced_non_voting_followers{job="paddock"}', values: 0x20}
      - {series: 'quorum_size{job="paddock"}', values: 3x20}
      - {series: 'paddock_learner_lag{job="paddock"}', values: 50x20}
      - {series: 'paddock_epoch{job="paddock"}', values: 1x10 2x9}
      - {series: 'digest_mismatches_count{job="paddock"}', values: 0x20}
      - {series: 'global_sessions{job="paddock"}', values: 1000+10x20}
      - {series: 'stale_sessions_expired{job="paddock"}', values: 0+2x20}
      - {series: 'open_file_descriptor_count{job="paddock"}', values: 100x20}
      - {series: 'max_file_descriptor_count{job="paddock"}', values: 1024x20}
      - {series: 'fsynctime_count{job="paddock"}', values: 0+100x20}
      - {series: 'fsynctime_sum{job="paddock"}', values: 0+200x20}
      - {series: 'paddock_slow_fsyncs_total{job="paddock"}', values: 3x20}
      - {series: 'paddock_log_disk_free_bytes{job="paddock"}', values: 50x20}
      - {series: 'paddock_log_disk_total_bytes{job="paddock"}', values: 100x20}
      - {series: 'snapshot_error_count{job="paddock"}', values: 0x20}
      - {series: 'paddock_address_requests_delayed_total{job="paddock"}', values: 0x12 90x7}
      - {series: 'paddock_set_aside_damaged{job="paddock"}', values: 1x2 0x17}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}
  - interval: 1m
    input_series:
      - {series: 'up{job="paddock"}', values: 0x20}
      - {series: 'paddock_serving{job="paddock"}', values: 0x20}
      - {series: 'paddock_marked{job="paddock"}', values: 1x20}
      - {series: 'paddock_waiting{job="paddock"}', values: 1x20}
      - {series: 'synced_followers{job="paddock"}', values: 2x20}
      - {series: 'synced_non_voting_followers{job="paddock"}', values: 1x20}
      - {series: 'quorum_size{job="paddock"}', values: 3x20}
      - {series: 'paddock_learner_lag{job="paddock"}', values: 20000x20}
      - {series: 'paddock_epoch{job="paddock"}', values: 1+1x20}
      - {series: 'digest_mismatches_count{job="paddock"}', values: 1x20}
      - {series: 'global_sessions{job="paddock"}', values: 1000x17 500x2}
      - {series: 'stale_sessions_expired{job="paddock"}', values: 0x17 500x2}
      - {series: 'open_file_descriptor_count{job="paddock"}', values: 900x20}
      - {series: 'max_file_descriptor_count{job="paddock"}', values: 1024x20}
      - {series: 'fsynctime_count{job="paddock"}', values: 0+100x20}
      - {series: 'fsynctime_sum{job="paddock"}', values: 0+5000x20}
      - {series: 'paddock_slow_fsyncs_total{job="paddock"}', values: 0+1x20}
      - {series: 'paddock_log_disk_free_bytes{job="paddock"}', values: 5x20}
      - {series: 'paddock_log_disk_total_bytes{job="paddock"}', values: 100x20}
      - {series: 'snapshot_error_count{job="paddock"}', values: 0+1x20}
      - {series: 'paddock_address_requests_delayed_total{job="paddock"}', values: 0+90x20}
      - {series: 'paddock_set_aside_damaged{job="paddock"}', values: 1x20}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{}', value: 17}]
