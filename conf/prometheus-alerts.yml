# Alerts on the metrics of `batchrsa exporter`. List this file under rule_files in prometheus.yml.
groups:
  - name: batchrsa
    rules:
      - alert: BatchrsaDown
        expr: batchrsa_up == 0 unless batchrsa_socket_ok == 0
        for: 1m
        annotations:
          summary: The daemon is not responding. See `journalctl -u batchrsad`.

      - alert: BatchrsaExporterMissing
        expr: absent(batchrsa_up)
        for: 5m
        annotations:
          summary: No exporter is being scraped, so none of these alerts can fire.

      - alert: BatchrsaSocketClosed
        expr: batchrsa_socket_ok == 0
        for: 1m
        annotations:
          summary: The permissions of the socket or its directory exclude callers. Run `batchrsa status` as root for details.

      # Alert on a single failure, because a quiet site may make only one request in the interval.
      - alert: BatchrsaKeyUnavailable
        expr: increase(batchrsa_errors_total{error=~"unknown_key|not_permitted"}[15m]) > 0
        annotations:
          summary: A caller requested a key that is not loaded, or that it may not use. The daemon's log names the key.

      # There is no `for` delay, because the default grace period is only ten minutes. The counter
      # also detects a grace period that ends between two scrapes.
      - alert: BatchrsaRemovedKeyInUse
        expr: batchrsa_retiring_keys_in_use > 0 or increase(batchrsa_retiring_key_requests_total[15m]) > 0
        annotations:
          summary: A removed key is still in use, and fails when its grace period ends. The daemon's log names it. Import it again.

      - alert: BatchrsaWrongResult
        expr: increase(batchrsa_faults_total[1h]) > 0
        annotations:
          summary: A result failed verification and was discarded. Suspect the processor or memory.

      - alert: BatchrsaRequestsFailing
        expr: rate(batchrsa_errors_total{error=~"overloaded|timed_out|internal"}[5m]) > 0
        for: 5m
        annotations:
          summary: Requests fail with {{ $labels.error }}.

      - alert: BatchrsaReloadFailed
        expr: batchrsa_key_problems > 0 or increase(batchrsa_reloads_failed_total[1h]) > 0
        annotations:
          summary: A key file or the config is unusable. Run `batchrsa reload` for details.

      - alert: BatchrsaNearCapacity
        expr: rate(batchrsa_wait_seconds_sum[5m]) / rate(batchrsa_wait_seconds_count[5m]) > 0.02
        for: 10m
        annotations:
          summary: Requests wait over 20 ms on average. Add workers, or keys to the family.
