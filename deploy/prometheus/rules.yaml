groups:
  - name: upgraded
    interval: 15s
    rules:
      # Each cluster's last known state, and since when. It outlives the daemon by a day, since a foreground
      # daemon exits when it pauses. Where several daemons have held the cluster, the latest change counts.
      - record: cluster:upgraded_last_state:since_timestamp_seconds
        expr: |
          topk by (cluster_id) (1,
            last_over_time(upgraded_run_state_since_timestamp_seconds[1d])
            * ignoring (state) group_right ()
            (last_over_time(upgraded_run_state{state!="superseded"}[1d]) == 1)
          )

      # No "for": the watchdog has already waited.
      - alert: UpgradeStuck
        expr: upgraded_run_halt_info and ignoring (phase, step, reason) upgraded_step_stuck == 1
        labels:
          severity: critical
        annotations:
          summary: "The upgrade of {{ $labels.cluster }} is stuck at {{ $labels.step }} ({{ $labels.reason }})"
          description: "For the cause and the next command, run: upgraded status --cluster {{ $labels.cluster_id }}"
          runbook: docs/alerts.md#upgradestuck

      # A halt at a step is UpgradeStuck's, so that one halt pages once.
      - alert: UpgradeHalted
        expr: upgraded_run_halt_info unless ignoring (phase, step, reason) upgraded_step_stuck == 1
        labels:
          severity: critical
        annotations:
          summary: "The upgrade of {{ $labels.cluster }} has halted ({{ $labels.reason }})"
          description: "For the cause and the next command, run: upgraded status --cluster {{ $labels.cluster_id }}"
          runbook: docs/alerts.md#upgradehalted

      - alert: UpgradeDaemonVanished
        expr: |
          cluster:upgraded_last_state:since_timestamp_seconds{state=~"running|pausing|halted|finishing|aborting"}
          unless on (cluster_id) upgraded_run_state{state!="superseded"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Nothing watches the upgrade of {{ $labels.cluster }}: its daemon vanished while {{ $labels.state }}"
          description: "It was last seen at {{ $labels.instance }}."
          runbook: docs/alerts.md#upgradedaemonvanished

      - alert: UpgradeSlow
        expr: time() - upgraded_phase_start_timestamp_seconds > clamp_min(3 * upgraded_phase_estimate_seconds, 15 * 60)
        labels:
          severity: warning
        annotations:
          summary: "The upgrade of {{ $labels.cluster }} is slow in phase {{ $labels.phase }}"
          description: "The phase has taken {{ $value | humanizeDuration }}, over three times its estimate."
          runbook: docs/alerts.md#upgradeslow

      - alert: UpgradePausedTooLong
        expr: time() - cluster:upgraded_last_state:since_timestamp_seconds{state="paused"} > 4 * 3600
        labels:
          severity: warning
        annotations:
          summary: "The upgrade of {{ $labels.cluster }} was left paused"
          description: "It has been paused for {{ $value | humanizeDuration }}."
          runbook: docs/alerts.md#upgradepausedtoolong

      # Once a run is over the daemon no longer looks at the nodes, so it could never see this one clear.
      - alert: UpgradeNodeCordonedTooLong
        expr: |
          time() - upgraded_oldest_cordon_timestamp_seconds > 3600
          unless ignoring (state) upgraded_run_state{state=~"succeeded|aborted|superseded"} == 1
        labels:
          severity: warning
        annotations:
          summary: "The upgrade of {{ $labels.cluster }} keeps a node out of service"
          description: "The node has been cordoned for {{ $value | humanizeDuration }}."
          runbook: docs/alerts.md#upgradenodecordonedtoolong
