# Copy the job that fits, and the rule file, into your own configuration.
rule_files: [rules.yaml]

scrape_configs:
  # A daemon on the same machine as Prometheus.
  - job_name: upgraded
    scrape_interval: 15s
    # The daemon's "cluster" label names the cluster being upgraded, and must win over the target's.
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9464"]

  # The daemon of deploy/kubernetes, from within the management cluster.
  - job_name: upgraded-kubernetes
    scrape_interval: 15s
    honor_labels: true
    static_configs:
      - targets: ["upgraded-0.upgraded.upgraded.svc:9464"]
