groups:
  - name: lake
    rules:
      - alert: CorrieDown
        expr: up{job=~"corrie|minio"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} does not answer."

      - alert: CorrieCatalogDown
        expr: corrie_catalog_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the catalog's database."

      - alert: CorrieStoreNearlyFull
        expr: >
          minio_cluster_capacity_usable_free_bytes / minio_cluster_capacity_usable_total_bytes < 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The store has {{ $value | humanizePercentage }} free. Expire old commits and run corrie gc, or add disks."

  - name: service
    rules:
      - alert: CorrieErrors
        expr: >
          sum(rate(corrie_requests_total{status=~"5..", route!~"/(healthz|readyz|metrics)"}[5m]))
          / sum(rate(corrie_requests_total{route!~"/(healthz|readyz|metrics)"}[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail. See the service's log."

      - alert: CorrieOverloaded
        expr: >
          sum(rate(corrie_requests_total{status="429"}[5m]))
          / sum(rate(corrie_requests_total{route!~"/(healthz|readyz|metrics)"}[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are turned away. Add a replica."

      - alert: CorrieSearchSlow
        expr: >
          histogram_quantile(0.95,
            sum by (le) (rate(corrie_request_seconds_bucket{route=~".*/search"}[5m]))) > 2.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The slowest 5% of searches take over {{ $value | humanizeDuration }}."

      - alert: CorrieJobsWaiting
        expr: max(corrie_job_wait_seconds) > 1800
        labels: { severity: warning }
        annotations:
          summary: "A job has been queued for {{ $value | humanizeDuration }}."

      - alert: CorrieJobsFailing
        expr: max(delta(corrie_jobs{state="failed"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A job failed. GET /v1/jobs gives the cause."

      - alert: CorrieSourceStale
        expr: >
          max by (id) (corrie_source_age_seconds)
          > 3 * max by (id) (corrie_source_interval_seconds) + 3600
        labels: { severity: warning }
        annotations:
          summary: "Source {{ $labels.id }} has not synced for {{ $value | humanizeDuration }}. corrie source list gives the cause."

  - name: training
    rules:
      - alert: CorrieLoaderStarved
        expr: >
          rate(corrie_loader_io_wait_seconds_total[5m]) / rate(corrie_loader_seconds_total[5m]) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Rank {{ $labels.rank }} waits for {{ $labels.data }} {{ $value | humanizePercentage }} of the time."

      - alert: CorrieLoaderBadBytes
        expr: increase(corrie_loader_bad_checksums_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Reads of {{ $labels.data }} failed their checksums. Run corrie fsck."

      - alert: CorrieGpusIdle
        expr: >
          avg(avg_over_time(DCGM_FI_DEV_GPU_UTIL[10m])) < 50
          and sum(rate(corrie_loader_batches_total[10m])) > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "Training runs, and the GPUs are {{ $value | humanize }}% busy."
