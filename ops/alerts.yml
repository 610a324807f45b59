# Prometheus alert rules. The runbook in docs/operations.md says what to do about each.
groups:
  - name: cache
    rules:
      - alert: CacheServedStaleValue
        # The second half catches a process whose first scrape already shows a stale sample.
        expr: |
          sum by (job, cache, function, kind) (
            increase(cache_stale_samples_total[15m]) > 0
            or (cache_stale_samples_total > 0 unless last_over_time(cache_stale_samples_total[1h] offset 15m))
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.function }} served a stale value: a write lacks #[evicts] for {{ $labels.kind }}"

      - alert: CacheBacklogOld
        expr: |
          max by (job, queue) (label_replace(
            {__name__=~"cache_(retry|outbox|write_behind)_oldest_age_seconds"},
            "queue", "$1", "__name__", "cache_(.+)_oldest_age_seconds"
          )) > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.queue }} backlog is over a minute old"

      - alert: CacheWritesLost
        expr: |
          max by (job, cache, name) (
            increase(cache_write_behind_lost_total[15m]) > 0
            or (cache_write_behind_lost_total > 0 unless last_over_time(cache_write_behind_lost_total[1h] offset 15m))
          )
        labels: {severity: critical}
        annotations:
          summary: "Redis has lost writes that the queue {{ $labels.name }} of {{ $labels.cache }} had accepted"

      - alert: CacheWorkerDown
        # A dead process reports nothing, so this looks for one that has reported in the last day. It
        # leaves out the job, since a worker in any other can stand in.
        expr: |
          max by (cache, role, name) (last_over_time(cache_worker_active{role!="queue"}[1d]))
          unless on (cache, role, name) cache_worker_active == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.role }} of {{ $labels.name }} is working, so {{ $labels.cache }} may serve old values"

      - alert: CacheFollowerBehind
        expr: max by (cache, name) (cache_worker_lag_seconds{role="follower"} and cache_worker_active == 1) > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The follower of {{ $labels.name }} is over a minute behind"

      - alert: CacheRedisAway
        expr: min by (job, cache) (cache_redis_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Calls to {{ $labels.cache }} run uncached: Redis is away"

      - alert: CacheHitRateLow
        # Under one call a second, a rate says little.
        expr: |
          sum by (job, cache, function) (rate(cache_hits_total[15m]))
          / ((
            sum by (job, cache, function) (rate(cache_hits_total[15m]))
            + sum by (job, cache, function) (rate(cache_misses_total[15m]))
          ) > 1) < 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The hit rate of {{ $labels.function }} is under 95%"

      - alert: CacheLoadSpike
        # A service that was not there an hour ago has no past to compare with.
        expr: |
          (sum by (job, cache) (rate(cache_loads_total[5m])) > 10)
          > 3 * sum by (job, cache) (rate(cache_loads_total[1h] offset 15m))
          and on (job, cache) cache_loads_total offset 1h
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cache }} loads over three times as often as in the hour before"
