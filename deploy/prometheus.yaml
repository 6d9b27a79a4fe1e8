# Scrapes a berth server on this machine. Prometheus must be able to read a copy of its token.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: berth
    scrape_interval: 15s
    authorization:
      credentials_file: berth-token
    static_configs:
      - targets: ["127.0.0.1:8080"]
