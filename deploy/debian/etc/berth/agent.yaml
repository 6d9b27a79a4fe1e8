# For berth-agent.service. The keys are the flags of `berth agent`.
# The agent needs a server and a token. `berth token create --agent` prints a command with both.
# Either run that command once on this machine, or copy the two values into this file.

# Runs the jobs under a separate systemd unit, so that a restart or an upgrade ends none of them.
keeper-unit: true

# server: head.example.org:50051
# token: TOKEN
