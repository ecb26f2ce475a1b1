groups:
  - name: kstale
    rules:
      # Needs `kstale lag -o prometheus` in a textfile collector. The informer gauge alone
      # cannot tell a stalled cache from a quiet resource.
      - alert: KubeCacheStalled
        expr: kstale_cache_status{status="stale"} == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} is acting on old {{ $labels.resource }}"
          description: Run `kstale lag` for the cause.

      # Short bursts of skips are normal, hence the long `for`. rate() drops the metric's name,
      # which is all that tells the controllers apart, so it is copied to a label first. Google's
      # managed Prometheus rejects the regex: there, write one such rule for each controller.
      - record: controller:stale_sync_skips:total
        expr: >-
          label_replace({__name__=~".+_controller_stale_sync_skips_total"},
          "controller", "$1", "__name__", "(.+)_controller_stale_sync_skips_total")
      - alert: KubeControllerSkippingSyncs
        expr: >-
          rate(controller:stale_sync_skips:total[5m]) > 0.5
          or rate(capi_reconcile_stale_cache_skips_total[5m]) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.controller }} controller keeps waiting for its cache"
          description: Run `kstale lag` to see which cache is behind.

      # A change of four times either way, and of at least 60 syncs an hour, so that the rare
      # syncs of the watch-based mode stay quiet.
      - record: job:route_syncs:per_hour
        expr: sum by (cluster, job) (rate(route_controller_route_sync_total[15m])) * 3600
      - alert: KubeRouteSyncRateChanged
        expr: >-
          (job:route_syncs:per_hour > 4 * (job:route_syncs:per_hour offset 1h)
          or job:route_syncs:per_hour < (job:route_syncs:per_hour offset 1h) / 4)
          and abs(job:route_syncs:per_hour - (job:route_syncs:per_hour offset 1h)) > 60
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Route syncs of {{ $labels.job }} changed sharply"
          description: Run `kstale routes --prometheus URL --compare 1h`.
