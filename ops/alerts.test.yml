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

  - name: a loss of writes shows once for all processes, and a restart is none
    interval: 1m
    input_series:
      - series: cache_write_behind_lost_total{job="app", instance="a", cache="shop", name="views"}
        values: 0x30 7x20 0x20
      - series: cache_write_behind_lost_total{job="app", instance="b", cache="shop", name="views"}
        values: 0x30 7x40
      - series: cache_write_behind_lost_total{job="app", instance="c", cache="shop", name="likes"}
        values: _x60 2x10
    alert_rule_test:
      - {eval_time: 30m, alertname: CacheWritesLost}
      - eval_time: 32m
        alertname: CacheWritesLost
        exp_alerts:
          - exp_labels: {severity: critical, job: app, cache: shop, name: views}
            exp_annotations: {summary: Redis has lost writes that the queue views of shop had accepted}
      - {eval_time: 55m, alertname: CacheWritesLost}
      - eval_time: 62m
        alertname: CacheWritesLost
        exp_alerts:
          - exp_labels: {severity: critical, job: app, cache: shop, name: likes}
            exp_annotations: {summary: Redis has lost writes that the queue likes of shop had accepted}

  - name: a worker that is dead or failing raises an alert, unless another has taken over
    interval: 1m
    input_series:
      - series: cache_worker_active{instance="a", cache="shop", role="relay", name="dead"}
        values: 1x5 stale
      - series: cache_worker_active{instance="a", cache="shop", role="follower", name="failing"}
        values: 1x5 0x60
      - series: cache_worker_active{instance="a", cache="shop", role="follower", name="replaced"}
        values: 1x5 stale
      - series: cache_worker_active{instance="b", cache="shop", role="follower", name="replaced"}
        values: 0x6 1x60
      - series: cache_worker_active{instance="a", cache="shop", role="queue", name="views"}
        values: 0x60
    alert_rule_test:
      - {eval_time: 7m, alertname: CacheWorkerDown}
      - eval_time: 8m
        alertname: CacheWorkerDown
        exp_alerts: &down
          - exp_labels: {severity: critical, cache: shop, role: relay, name: dead}
            exp_annotations: {summary: "No relay of dead is working, so shop may serve old values"}
          - exp_labels: {severity: critical, cache: shop, role: follower, name: failing}
            exp_annotations: {summary: "No follower of failing is working, so shop may serve old values"}
      - {eval_time: 50m, alertname: CacheWorkerDown, exp_alerts: *down}

  - name: only the follower that has the slot can be behind
    interval: 1m
    input_series:
      - series: cache_worker_active{instance="a", cache="shop", role="follower", name="slot"}
        values: 1x10
      - series: cache_worker_lag_seconds{instance="a", cache="shop", role="follower", name="slot"}
        values: 1x5 90x5
      - series: cache_worker_active{instance="b", cache="shop", role="follower", name="slot"}
        values: 0x10
      - series: cache_worker_lag_seconds{instance="b", cache="shop", role="follower", name="slot"}
        values: 0+60x10
    alert_rule_test:
      - {eval_time: 5m, alertname: CacheFollowerBehind}
      - eval_time: 7m
        alertname: CacheFollowerBehind
        exp_alerts:
          - exp_labels: {severity: critical, cache: shop, name: slot}
            exp_annotations: {summary: The follower of slot is over a minute behind}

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
