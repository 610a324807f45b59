# promtool test rules ops/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: one stale sample is enough, even in a new process, and the alert then ends
    interval: 1m
    input_series:
      - series: cache_stale_samples_total{job="app", cache="shop", function="price", kind="product"}
        values: 0x30 1x60
      - series: cache_stale_samples_total{job="app", cache="shop", function="stock", kind="depot"}
        values: _x60 1x30
    alert_rule_test:
      - {eval_time: 30m, alertname: CacheServedStaleValue}
      - eval_time: 32m
        alertname: CacheServedStaleValue
        exp_alerts:
          - exp_labels: {severity: warning, job: app, cache: shop, function: price, kind: product}
            exp_annotations: {summary: "price served a stale value: a write lacks #[evicts] for product"}
      - eval_time: 62m
        alertname: CacheServedStaleValue
        exp_alerts:
          - exp_labels: {severity: warning, job: app, cache: shop, function: stock, kind: depot}
            exp_annotations: {summary: "stock served a stale value: a write lacks #[evicts] for depot"}
      - {eval_time: 85m, alertname: CacheServedStaleValue}

  - name: each backlog has its own alert, and one that keeps moving has none
    interval: 1m
    input_series:
      - series: cache_retry_oldest_age_seconds{job="app"}
        values: 5x10
      - series: cache_outbox_oldest_age_seconds{job="app"}
        values: 0+60x10
      - series: cache_write_behind_oldest_age_seconds{job="app"}
        values: 0+60x10
    alert_rule_test:
      - {eval_time: 2m, alertname: CacheBacklogOld}
      - eval_time: 3m
        alertname: CacheBacklogOld
        exp_alerts:
          - exp_labels: {severity: critical, job: app, queue: outbox}
            exp_annotations: {summary: The outbox backlog is over a minute old}
          - exp_labels: {severity: critical, job: app, queue: write_behind}
            exp_annotations: {summary: The write_behind backlog is over a minute old}

  - name: a blip is no outage
    interval: 1m
    input_series:
      - series: cache_redis_up{job="app", cache="shop"}
        values: 1 0 1 0 0
    alert_rule_test:
      - {eval_time: 1m, alertname: CacheRedisAway}
      - eval_time: 4m
        alertname: CacheRedisAway
        exp_alerts:
          - exp_labels: {severity: critical, job: app, cache: shop}
            exp_annotations: {summary: "Calls to shop run uncached: Redis is away"}

  - name: the hit rate counts every tier, and spares a function that is seldom called
    interval: 1m
    input_series:
      - series: cache_hits_total{job="app", cache="shop", function="poor", tier="memory"}
        values: 0+940x40
      - series: cache_misses_total{job="app", cache="shop", function="poor"}
        values: 0+60x40
      - series: cache_hits_total{job="app", cache="shop", function="good", tier="memory"}
        values: 0+480x40
      - series: cache_hits_total{job="app", cache="shop", function="good", tier="redis"}
        values: 0+480x40
      - series: cache_misses_total{job="app", cache="shop", function="good"}
        values: 0+40x40
      - series: cache_hits_total{job="app", cache="shop", function="seldom", tier="memory"}
        values: 0x40
      - series: cache_misses_total{job="app", cache="shop", function="seldom"}
        values: 0+10x40
    alert_rule_test:
      - {eval_time: 10m, alertname: CacheHitRateLow}
      - eval_time: 35m
        alertname: CacheHitRateLow
        exp_alerts:
          - exp_labels: {severity: warning, job: app, cache: shop, function: poor}
            exp_annotations: {summary: The hit rate of poor is under 95%}

  - name: a spike is judged against the cache's own past
    interval: 1m
    input_series:
      - series: cache_loads_total{job="app", cache="shop"}
        values: 0+600x80 54000+6000x20
      - series: cache_loads_total{job="app", cache="busy"}
        values: 0+6000x100
    alert_rule_test:
      - {eval_time: 25m, alertname: CacheLoadSpike}
      - {eval_time: 80m, alertname: CacheLoadSpike}
      - eval_time: 90m
        alertname: CacheLoadSpike
        exp_alerts:
          - exp_labels: {severity: warning, job: app, cache: shop}
            exp_annotations: {summary: shop loads over three times as often as in the hour before}
