groups:
  - name: kstale
    rules:
      # These need `kstale doctor -A -o prometheus` every few minutes. See docs/automation.md.
      #
      # Only a new problem pages. One is old if it began over a day ago. If kstale cannot date it,
      # it is old once Prometheus has seen it both a day ago and an hour ago.
      - record: kstale:old_problem
        expr: >-
          kstale_problem and (
          time() - kstale_problem_start_timestamp_seconds > 86400
          or ((kstale_problem offset 1d and kstale_problem offset 60m)
          unless kstale_problem_start_timestamp_seconds))
      - alert: KstaleOutage
        expr: kstale_problem{impact="down"} unless kstale:old_problem
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}: {{ $labels.reason }}"
          description: Something has no ready Pod or no backend. Run `kstale doctor -A` on {{ $labels.context }}.
      - alert: KstaleProblem
        expr: kstale_problem{impact!="down", check!="lag"} unless kstale:old_problem
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}: {{ $labels.reason }}"
          description: Something is {{ $labels.impact }}. Run `kstale doctor -A` on {{ $labels.context }}.
      - alert: KstaleControllerBehind
        expr: kstale_problem{check="lag"} unless kstale:old_problem
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} does not keep up: {{ $labels.reason }}"
          description: Run `kstale lag` on {{ $labels.context }} for the cause.
      - alert: KstaleOldProblems
        expr: count by (context) (kstale:old_problem)
        for: 60m
        labels:
          severity: info
        annotations:
          summary: "{{ $value }} problems on {{ $labels.context }} are over a day old"
          description: See `kstale doctor -A -o wide`. Mend each, or annotate it with kstale/ignore.

      # Silence must not pass for health.
      - alert: KstaleCannotReachCluster
        expr: kstale_up == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "kstale {{ $labels.command }} cannot reach {{ $labels.context }}"
          description: The API server is down, or kstale's credentials no longer work.
      - alert: KstaleCheckUnknown
        expr: kstale_check_status{status="unknown", check!="connection"} == 1
        for: 60m
        labels:
          severity: warning
        annotations:
          summary: "kstale cannot check {{ $labels.check }} on {{ $labels.context }}"
          description: Run `kstale doctor -A -o wide` to see what it cannot read.
      - alert: KstaleDataAbsent
        expr: absent(kstale_up)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Prometheus has no data from kstale
          description: Its job has never run, or its collector is not scraped.
      # A textfile and a Pushgateway both go on serving the last run.
      - alert: KstaleDataOld
        expr: >-
          time() - kstale_doctor_timestamp_seconds > 900
          or time() - kstale_lag_measured_timestamp_seconds > 900
        labels:
          severity: warning
        annotations:
          summary: "kstale last ran on {{ $labels.context }} {{ $value | humanizeDuration }} ago"
          description: Its job has stopped, so the other alerts show the past.

      # These two need `kstale lag -o prometheus`. The informer gauge alone cannot tell a stalled
      # cache from a quiet resource.
      - alert: KubeCacheStalled
        expr: >-
          kstale_cache_status{status="stale", evidence!="lease"} == 1
          unless ignoring (status) kstale_cache_lag_seconds > 86400
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} is acting on old {{ $labels.resource }}"
          description: Run `kstale lag` for the cause.
      - alert: KubeControllerHasNoLeader
        expr: >-
          kstale_cache_status{status="stale", evidence="lease"} == 1
          unless ignoring (status) kstale_cache_lag_seconds > 86400
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} has stopped: no replica renews its Lease"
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
