# For berth.service. The keys are the flags of `berth serve`.
# Check it with: berth serve --config /etc/berth/server.yaml --check

# So that a restart or an upgrade ends no job.
keeper-unit: true

# host: 0.0.0.0
# database: postgresql://berth:PASSWORD@db.example.org/berth
