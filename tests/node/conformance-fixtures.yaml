# The checks that use tools or resources that Docent does not have. Any other failure fails the test.
server:
  # These call diagnostic tools, and Docent's tool list is fixed.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
  - server-stateless:sep-2575-http-server-no-independent-requests-on-stream
  - server-stateless:sep-2575-server-no-log-without-loglevel
  - server-stateless:sep-2575-server-sends-tools-list-changed-on-subscription
  # These subscribe to test://watched-resource. Docent refuses a subscription that could never hear anything.
  - resources-subscribe:resources-subscribe
  - resources-unsubscribe:resources-unsubscribe
