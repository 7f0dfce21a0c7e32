# Prometheus alert rules for the metrics of redislock::to_prometheus. Add this file to rule_files.
groups:
  - name: redislock
    rules:
      # Calls that ended with an answer from Redis. An outage is not contention, so errors are left out.
      - record: job_group:redislock_attempts:rate5m
        expr: |
          sum by (job, group) (
            rate(redislock_acquired_total[5m])
            + rate(redislock_busy_total[5m])
            + rate(redislock_timed_out_total[5m])
          )

      - alert: RedislockTimeouts
        expr: sum by (job, group) (rate(redislock_timed_out_total[5m])) / job_group:redislock_attempts:rate5m > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Over 1% of the calls for {{ $labels.group }} locks time out

      - alert: RedislockSlowWaits
        expr: |
          sum by (job, group) (rate(redislock_wait_seconds_sum[5m]))
          / sum by (job, group) (rate(redislock_wait_seconds_count[5m])) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The mean wait for {{ $labels.group }} locks is over 500 ms

      - alert: RedislockContention
        expr: |
          sum by (job, group) (rate(redislock_busy_total[5m]) + rate(redislock_timed_out_total[5m]))
          / job_group:redislock_attempts:rate5m > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of the calls for {{ $labels.group }} locks fail as someone else has the lock

      # increase() misses a loss from before a series was first scraped. The second line catches that one.
      - alert: RedislockLostLock
        expr: |
          sum by (job, instance, group) (
            increase(redislock_lost_total[10m]) > 0
            or (redislock_lost_total > 0 unless last_over_time(redislock_lost_total[1h] offset 10m))
          )
        labels:
          severity: critical
        annotations:
          summary: A holder on {{ $labels.instance }} lost one of the {{ $labels.group }} locks
