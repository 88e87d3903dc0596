groups:
  - name: agentshim
    rules:
      - alert: AgentshimTurnsFail
        expr: |
          sum by (agent) (rate(agentshim_jobs_total{outcome="failed", error!~"killed|forbidden_.*|quota_exceeded"}[15m]))
            / sum by (agent) (rate(agentshim_jobs_total[15m])) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Over a fifth of {{ $labels.agent }}'s turns fail. The dashboard shows with which error." }
      - alert: AgentshimAgentUnusable
        expr: sum by (agent, error) (increase(agentshim_jobs_total{error=~"agent_unavailable|auth_error"}[10m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.agent }} gives {{ $labels.error }}. Run agentshim doctor." }
      - alert: AgentshimWorkAtRisk
        expr: sum by (agent, error) (increase(agentshim_jobs_total{error=~"store_error|session_lost|worker_lost"}[10m])) > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.agent }} gave {{ $labels.error }}. Check the storage of NATS and Redis, and the workers' memory." }
      - alert: AgentshimWorkersCrash
        expr: sum by (agent) (increase(agentshim_resumed_total{cause="crash"}[1h])) > 3
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.agent }}'s turns keep losing their workers. Check the workers' memory, and their nodes." }
      - alert: AgentshimTurnsPassLimits
        expr: sum by (agent) (increase(agentshim_jobs_total{error="limit_exceeded"}[1h])) > 3
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.agent }}'s turns keep passing their memory or disk limit. Their errors name the value to raise." }
      - alert: AgentshimQueueStands
        expr: max by (agent) (agentshim_queue_depth) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Jobs for {{ $labels.agent }} have waited for a worker for 15 minutes. Add workers." }
      - alert: AgentshimOverheadHigh
        expr: histogram_quantile(0.5, sum by (agent, le) (rate(agentshim_overhead_seconds_bucket{start="warm"}[15m]))) > 1
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "Saving {{ $labels.agent }}'s turns is slow. Check the disks of NATS and Redis." }
      # The last two need kube-state-metrics. The chart puts its own prefix into the names that they select.
      - alert: AgentshimWorkersNotReady
        expr: kube_deployment_status_replicas_unavailable{deployment=~"agentshim-worker-.*"} > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.deployment }} has pods that are not ready. Check their key, their logs and the cluster's room." }
      - alert: AgentshimBackupFails
        expr: |
          kube_cronjob_status_last_schedule_time{cronjob="agentshim-backup"} unless on (namespace, cronjob)
            (kube_cronjob_status_last_successful_time >= on (namespace, cronjob) kube_cronjob_status_last_schedule_time)
        for: 6h
        labels: { severity: warning }
        annotations: { summary: "The last backup of {{ $labels.cronjob }} has not succeeded. Read its pod's log." }
