# For `promtool test rules`: every alert fires for the job `ill`, and none for the job `well`.
rule_files: [../../../../monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'cache_state{job="ill", state="down"}', values: 1+0x40 }
      - { series: 'cache_state{job="ill", instance="b", state="degraded"}', values: 1+0x40 }
      - { series: 'cache_invalidation_backlog{job="ill"}', values: 3+0x40 }
      - { series: 'cache_gaps_total{job="ill"}', values: 0+1x40 }
      - { series: 'cache_loads_total{job="ill"}', values: 0+100x40 }
      - { series: 'cache_load_errors_total{job="ill"}', values: 0+10x40 }
      - { series: 'cache_requests_total{job="ill", outcome="hit"}', values: 0+50x40 }
      - { series: 'cache_requests_total{job="ill", outcome="miss"}', values: 0+100x40 }
      - { series: 'cache_store_duration_seconds_bucket{job="ill", le="0.1"}', values: 0+90x40 }
      - { series: 'cache_store_duration_seconds_bucket{job="ill", le="0.25"}', values: 0+100x40 }
      - { series: 'cache_store_duration_seconds_bucket{job="ill", le="+Inf"}', values: 0+100x40 }
      - { series: 'cache_write_behind_age_seconds{job="ill"}', values: 0+60x40 }
      - { series: 'cache_write_behind_dead_letters{job="ill"}', values: 1+0x40 }
      - { series: 'cache_audits_total{job="ill", result="stale"}', values: 0+0x35 1+0x5 }
      - { series: 'cache_key_conflict{job="ill"}', values: 1+0x40 }
      - { series: 'cache_feed_lag_seconds{job="ill"}', values: 0+60x40 }
      # An instance that keeps restarting never shows a long lag.
      - { series: 'cache_feed_lag_seconds{job="ill", instance="b"}', values: 5+0x40 }
      - { series: 'cache_feed_leader{job="ill"}', values: 0+0x40 }
      - { series: 'cache_feed_errors_total{job="ill"}', values: 0+60x40 }
      - { series: 'cache_feed_clears_total{job="ill"}', values: 0+60x40 }

      - { series: 'cache_state{job="well", state="healthy"}', values: 1+0x40 }
      - { series: 'cache_state{job="well", state="down"}', values: 0+0x40 }
      - { series: 'cache_state{job="well", state="degraded"}', values: 0+0x40 }
      - { series: 'cache_invalidation_backlog{job="well"}', values: 0+0x38 3 3 }
      - { series: 'cache_gaps_total{job="well"}', values: 9+0x40 }
      - { series: 'cache_loads_total{job="well"}', values: 0+100x40 }
      - { series: 'cache_load_errors_total{job="well"}', values: 0+1x40 }
      - { series: 'cache_requests_total{job="well", outcome="hit"}', values: 0+900x40 }
      - { series: 'cache_requests_total{job="well", outcome="miss"}', values: 0+100x40 }
      - { series: 'cache_requests_total{job="well", cache="idle", outcome="hit"}', values: 0+0x40 }
      - { series: 'cache_requests_total{job="well", cache="idle", outcome="miss"}', values: 0+1x40 }
      - { series: 'cache_store_duration_seconds_bucket{job="well", le="0.1"}', values: 0+100x40 }
      - { series: 'cache_store_duration_seconds_bucket{job="well", le="+Inf"}', values: 0+100x40 }
      - { series: 'cache_write_behind_age_seconds{job="well"}', values: 1+0x40 }
      - { series: 'cache_write_behind_dead_letters{job="well"}', values: 0+0x40 }
      - { series: 'cache_audits_total{job="well", result="same"}', values: 0+9x40 }
      - { series: 'cache_audits_total{job="well", result="stale"}', values: 2+0x40 }
      - { series: 'cache_key_conflict{job="well"}', values: 0+0x40 }
      - { series: 'cache_feed_lag_seconds{job="well"}', values: 1+0x40 }
      - { series: 'cache_feed_leader{job="well", instance="a"}', values: 1+0x40 }
      - { series: 'cache_feed_leader{job="well", instance="b"}', values: 0+0x40 }
      - { series: 'cache_feed_errors_total{job="well"}', values: 0+0x38 3 3 }
      - { series: 'cache_feed_clears_total{job="well"}', values: 0+1x40 }
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{ labels: '{job="ill"}', value: 15 }]
