# Scrapes a berth server on this machine. Any user's token will do, such as the one from:
#   berth token create --user prometheus
# With TLS, add 'scheme: https' and 'tls_config: {ca_file: ca.crt}'.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: berth
    scrape_interval: 15s
    authorization:
      credentials_file: berth-token
    static_configs:
      - targets: ["127.0.0.1:8080"]
