# Prometheus alert rules. The thresholds are starting points.
groups:
  - name: cache
    rules:
      - alert: CacheStoreDown
        expr: cache_state{state="down"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the store, so its misses all go to the origin."

      - alert: CacheDegraded
        expr: cache_state{state="degraded"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not hear the fleet or cannot deliver to it, or its change feed is behind."

      - alert: CacheInvalidationsStuck
        expr: cache_invalidation_backlog > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} holds invalidations that a restart would lose."

      - alert: CacheGapsRepeat
        expr: increase(cache_gaps_total[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps dropping its L1 because it misses messages."

      - alert: CacheLoadsFail
        expr: >
          sum by (job, cache) (rate(cache_load_errors_total[5m]))
          / sum by (job, cache) (rate(cache_loads_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Over 5% of the loads of {{ $labels.cache }} fail."

      - alert: CacheHitRateLow
        expr: >
          sum by (job, cache) (rate(cache_requests_total{outcome="hit"}[10m]))
          / (sum by (job, cache) (rate(cache_requests_total{outcome!="bypass"}[10m])) > 1) < 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Under half of the reads of {{ $labels.cache }} hit."

      - alert: CacheStoreSlow
        expr: >
          histogram_quantile(0.99,
          sum by (job, instance, le) (rate(cache_store_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of the store calls of {{ $labels.instance }} take more than 100 ms."

      - alert: CacheWriteBehindLate
        expr: max by (job, cache) (cache_write_behind_age_seconds) > 60
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Writes of {{ $labels.cache }} have waited over a minute for the origin."

      - alert: CacheDeadLetters
        expr: max by (job, cache) (cache_write_behind_dead_letters) > 0
        labels: { severity: critical }
        annotations:
          summary: "Writes of {{ $labels.cache }} kept failing, and wait for a replay or a discard."

      - alert: CacheServesStale
        expr: sum by (job, cache) (increase(cache_audits_total{result="stale"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "The audit has found stale hits in {{ $labels.cache }}. The log names the function."

      - alert: CacheKeyConflict
        expr: max by (job, cache) (cache_key_conflict) == 1
        labels: { severity: warning }
        annotations:
          summary: "Two functions share {{ $labels.cache }} and state no key, so one is not cached."

  # These series exist only where a change feed runs.
  - name: cache-feed
    rules:
      # The highest lag, since that of an instance which has just started is always low.
      - alert: CacheFeedLate
        expr: max by (job, feed) (cache_feed_lag_seconds) > 60
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.feed }} is over a minute behind: caches reload their entries from the database."

      - alert: CacheFeedHasNoLeader
        expr: max by (job, feed) (cache_feed_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No instance follows {{ $labels.feed }}."

      - alert: CacheFeedErrors
        expr: sum by (job, feed) (increase(cache_feed_errors_total[3m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.feed }} keeps meeting errors. The log has the cause."

      - alert: CacheFeedClearsRepeat
        expr: sum by (job, feed) (increase(cache_feed_clears_total[15m])) > 100
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.feed }} keeps clearing whole caches. The log has the reason."
