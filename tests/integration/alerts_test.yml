# promtool test rules alerts_test.yml
rule_files:
  - ../../docs/alerts.yml
evaluation_interval: 1m
tests:
  - name: timeouts just over and just under 1%
    interval: 1m
    input_series:
      - series: redislock_acquired_total{job="shop", instance="a", group="over"}
        values: 0+989x20
      - series: redislock_busy_total{job="shop", instance="a", group="over"}
        values: 0+0x20
      - series: redislock_timed_out_total{job="shop", instance="a", group="over"}
        values: 0+11x20
      - series: redislock_acquired_total{job="shop", instance="a", group="under"}
        values: 0+891x20
      - series: redislock_busy_total{job="shop", instance="a", group="under"}
        values: 0+100x20
      - series: redislock_timed_out_total{job="shop", instance="a", group="under"}
        values: 0+9x20
      - series: redislock_acquired_total{job="shop", instance="a", group="idle"}
        values: 0+0x20
      - series: redislock_busy_total{job="shop", instance="a", group="idle"}
        values: 0+0x20
      - series: redislock_timed_out_total{job="shop", instance="a", group="idle"}
        values: 0+0x20
    alert_rule_test:
      - eval_time: 4m
        alertname: RedislockTimeouts
        exp_alerts: []
      - eval_time: 15m
        alertname: RedislockTimeouts
        exp_alerts:
          - exp_labels: {job: shop, group: over, severity: warning}
            exp_annotations:
              summary: Over 1% of the calls for over locks time out

  - name: mean waits just over and just under 500 ms
    interval: 1m
    input_series:
      - series: redislock_wait_seconds_sum{job="shop", instance="a", group="over"}
        values: 0+51x20
      - series: redislock_wait_seconds_count{job="shop", instance="a", group="over"}
        values: 0+100x20
      - series: redislock_wait_seconds_sum{job="shop", instance="a", group="under"}
        values: 0+49x20
      - series: redislock_wait_seconds_count{job="shop", instance="a", group="under"}
        values: 0+100x20
    alert_rule_test:
      - eval_time: 15m
        alertname: RedislockSlowWaits
        exp_alerts:
          - exp_labels: {job: shop, group: over, severity: warning}
            exp_annotations:
              summary: The mean wait for over locks is over 500 ms

  - name: busy and timed out together just over and just under 5%
    interval: 1m
    input_series:
      - series: redislock_acquired_total{job="shop", instance="a", group="over"}
        values: 0+949x20
      - series: redislock_busy_total{job="shop", instance="a", group="over"}
        values: 0+42x20
      - series: redislock_timed_out_total{job="shop", instance="a", group="over"}
        values: 0+9x20
      - series: redislock_acquired_total{job="shop", instance="a", group="under"}
        values: 0+951x20
      - series: redislock_busy_total{job="shop", instance="a", group="under"}
        values: 0+40x20
      - series: redislock_timed_out_total{job="shop", instance="a", group="under"}
        values: 0+9x20
    alert_rule_test:
      - eval_time: 15m
        alertname: RedislockContention
        exp_alerts:
          - exp_labels: {job: shop, group: over, severity: warning}
            exp_annotations:
              summary: Over 5% of the calls for over locks fail as someone else has the lock

  - name: one loss, also before the first scrape
    interval: 1m
    input_series:
      - series: redislock_lost_total{job="shop", instance="a", group="known"}
        values: 0x14 1x25
      - series: redislock_lost_total{job="shop", instance="a", group="new"}
        values: _x15 1x25
      - series: redislock_lost_total{job="shop", instance="a", group="never"}
        values: 0x40
    alert_rule_test:
      - eval_time: 14m
        alertname: RedislockLostLock
        exp_alerts: []
      - eval_time: 16m
        alertname: RedislockLostLock
        exp_alerts:
          - exp_labels: {job: shop, instance: a, group: known, severity: critical}
            exp_annotations:
              summary: A holder on a lost one of the known locks
          - exp_labels: {job: shop, instance: a, group: new, severity: critical}
            exp_annotations:
              summary: A holder on a lost one of the new locks
      - eval_time: 30m
        alertname: RedislockLostLock
        exp_alerts: []

  - name: an old loss does not fire again after failed scrapes
    interval: 1m
    input_series:
      - series: redislock_lost_total{job="shop", instance="a", group="old"}
        values: 1x14 stale _x9 1x15
    alert_rule_test:
      - eval_time: 27m
        alertname: RedislockLostLock
        exp_alerts: []
