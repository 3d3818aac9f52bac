groups:
  - name: pod-status-guard
    rules:
      # A guard that is never reached looks quiet, so the first three read the API server's metrics.
      # The count of calls that failed open exists from 1.24. Before that, what shows is that the API server
      # makes calls and no replica gets any.
      - alert: PodStatusGuardFailingOpen
        expr: >-
          sum by (name) (rate(apiserver_admission_webhook_fail_open_count{name=~"(mutate|validate)[.]pod-status-guard[.]io"}[10m])) > 0
          or (sum by (name) (rate(apiserver_admission_webhook_admission_duration_seconds_count{name=~"(mutate|validate)[.]pod-status-guard[.]io"}[10m])) > 0
            unless on () sum(rate(pod_status_guard_reviews_total[10m])) > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Status writes pass unchecked, because the API server cannot call {{ $labels.name }}.
          description: Run `pod-status-guard doctor` for the cause.
          runbook_url: docs/alerts.md#podstatusguardfailingopen
      - alert: PodStatusGuardFailingClosed
        expr: sum by (name) (rate(apiserver_admission_webhook_rejection_count{name=~"(mutate|validate)[.]pod-status-guard[.]io", error_type!="no_error"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Status writes are refused, because the API server cannot call {{ $labels.name }}.
          description: Pods cannot finish. Restore the guard, or switch it off.
          runbook_url: docs/alerts.md#podstatusguardfailingclosed
      - alert: PodStatusGuardMatchConditionErrors
        expr: sum by (name) (rate(apiserver_admission_match_condition_evaluation_errors_total{name=~"(mutate|validate)[.]pod-status-guard[.]io"}[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The matchConditions of {{ $labels.name }} fail, so the guard is not called.
          description: Set the chart's matchConditions to false, and report the API server's error.
          runbook_url: docs/alerts.md#podstatusguardmatchconditionerrors
      - alert: PodStatusGuardDown
        expr: absent(pod_status_guard_mode)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of the guard is being scraped.
          runbook_url: docs/alerts.md#podstatusguarddown
      - alert: PodStatusGuardNotRegistered
        expr: max by (webhook) (pod_status_guard_registered) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The guard's /{{ $labels.webhook }} has no registration, so the API server does not call it.
          runbook_url: docs/alerts.md#podstatusguardnotregistered
      # In reject mode the backstop denies while the guard is up, and that is no fault.
      - alert: PodStatusGuardBackstopDenying
        expr: >-
          sum by (policy) (rate(apiserver_validating_admission_policy_check_total{policy=~".*-backstop", enforcement_action="deny"}[10m])) > 0
          unless on () pod_status_guard_mode{mode="reject"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The backstop {{ $labels.policy }} holds writes that the guard should have repaired.
          runbook_url: docs/alerts.md#podstatusguardbackstopdenying
      - alert: PodStatusGuardCertificateExpiring
        expr: (pod_status_guard_certificate_expiry_timestamp_seconds > 0) - time() < 3 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The guard's certificate expires within three days.
          runbook_url: docs/alerts.md#podstatusguardcertificateexpiring
      - alert: PodStatusGuardCertificateErrors
        expr: rate(pod_status_guard_certificate_errors_total[5m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The guard cannot reload or renew its certificate. Its log says why.
          runbook_url: docs/alerts.md#podstatusguardcertificateerrors
      - alert: PodStatusGuardUnreadablePods
        expr: sum(increase(pod_status_guard_reviews_total{outcome="unreadable"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The guard allowed writes that it could not read. Its log says why.
          runbook_url: docs/alerts.md#podstatusguardunreadablepods
      - alert: PodStatusGuardSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(pod_status_guard_review_duration_seconds_bucket[10m]))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reviews are slow, which delays every status on the nodes that send them.
          runbook_url: docs/alerts.md#podstatusguardslow
      - alert: PodStatusGuardWorkSkipped
        expr: sum(increase(pod_status_guard_findings_total{webhook="mutate", rule="success-interrupted"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A Job counted an interrupted pod as done, so part of its work may never have run.
          description: Find the namespace and the Job with `kubectl get events -A --field-selector reason=StatusNoted | grep success-interrupted`.
          runbook_url: docs/alerts.md#podstatusguardworkskipped
  - name: pod-status-guard-recorder
    rules:
      - alert: PodStatusGuardRecorderDown
        expr: absent(pod_status_guard_recorder_records)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of the recorder is being scraped. Pods that end and go now leave no record.
          runbook_url: docs/alerts.md#podstatusguardrecorderdown
      - alert: PodStatusGuardRecorderFailing
        expr: max by (operation) (pod_status_guard_recorder_failing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The recorder's calls to {{ $labels.operation }} keep failing.
          description: Its log and `pod-status-guard doctor` give the cause.
          runbook_url: docs/alerts.md#podstatusguardrecorderfailing
      - alert: PodStatusGuardRecorderDropping
        expr: sum by (reason) (increase(pod_status_guard_recorder_dropped_total{reason!="namespace_deleted"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The recorder gave up records, lines or Events ({{ $labels.reason }}). Its log says more.
          runbook_url: docs/alerts.md#podstatusguardrecorderdropping
      - alert: PodStatusGuardRecorderEvicting
        expr: sum(increase(pod_status_guard_recorder_evicted_total{result!="Succeeded"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The recorder is full, and removes records of pods that did not succeed before their retention.
          runbook_url: docs/alerts.md#podstatusguardrecorderevicting
      # A series with a workload's labels first appears at 1, which `increase` does not see. A series with no
      # namespace gets the recorder's from Prometheus, so the outer steps take that one away again.
      - alert: PodStatusGuardContainerOutOfMemory
        expr: >-
          max without (instance, pod, class, scraped_from) (label_replace(
            (
              increase(pod_status_guard_container_exits_total{reason="OOMKilled"}[15m]) > 0
              or (pod_status_guard_container_exits_total{reason="OOMKilled"} > 0
                unless pod_status_guard_container_exits_total offset 15m)
            ) * on (namespace) group_left (scraped_from) (
              label_replace(group by (namespace) (pod_status_guard_recorder_records), "scraped_from", "yes", "", "")
              or on (namespace) group by (namespace) (pod_status_guard_container_exits_total)
            ), "namespace", "", "scraped_from", "yes"
          ))
        labels: {severity: info}
        annotations:
          summary: A container was killed for lack of memory.
          description: List the pods that have ended with `kubectl get podexits -A -l pod-status-guard.io/oom-killed`.
          runbook_url: docs/alerts.md#podstatusguardcontaineroutofmemory
      # A replica that follows a time with no recorder counts that before its first scrape, which `increase` does not see.
      - alert: PodStatusGuardRecorderGap
        expr: >-
          max(increase(pod_status_guard_recorder_gaps_total[30m]) > 0
            or (pod_status_guard_recorder_gaps_total > 0 unless pod_status_guard_recorder_gaps_total offset 30m))
        labels: {severity: warning}
        annotations:
          summary: The recorder was not watching for a while, so pods that were deleted then may have no record.
          runbook_url: docs/alerts.md#podstatusguardrecordergap
      # A replica counts the Jobs that ended just before it started ahead of its first scrape, too.
      - alert: PodStatusGuardJobLostWork
        expr: >-
          max(increase(pod_status_guard_job_outcomes_total{outcome="WorkLost"}[30m]) > 0
            or (pod_status_guard_job_outcomes_total{outcome="WorkLost"} > 0 unless pod_status_guard_job_outcomes_total offset 30m))
        labels: {severity: warning}
        annotations:
          summary: A Job is Complete, but only because it counted a pod whose work was not done.
          description: Find it with `kubectl get podexits -A -l pod-status-guard.io/job-outcome=WorkLost`.
          runbook_url: docs/alerts.md#podstatusguardjoblostwork
  - name: pod-status-guard-witness
    rules:
      - alert: PodStatusGuardWitnessFailing
        expr: pod_status_guard_witness_connected == 0 or sum without (reason) (increase(pod_status_guard_witness_dropped_total{reason=~"refused|queue_full"}[30m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A witness cannot read its container runtime, or cannot write its evidence.
          description: Run `pod-status-guard doctor` for the node and the cause.
          runbook_url: docs/alerts.md#podstatusguardwitnessfailing
