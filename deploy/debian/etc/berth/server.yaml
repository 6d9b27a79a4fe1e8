# For berth.service. The keys are the flags of `berth serve`.
# Check it with: berth serve --config /etc/berth/server.yaml --check

# Runs the jobs under a separate systemd unit, so that a restart or an upgrade ends none of them.
keeper-unit: true

# host: 0.0.0.0
# database: postgresql://berth:PASSWORD@db.example.org/berth
