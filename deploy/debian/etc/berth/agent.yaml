# For berth-agent.service. The keys are the flags of `berth agent`.
# Give it the server and the token that `berth token create --agent` prints, here or by running that
# command once.

# So that a restart or an upgrade ends no job.
keeper-unit: true

# server: head.example.org:50051
# token: TOKEN
