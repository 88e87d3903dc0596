# An emulated guest would spend most of its time on starting Compose's health checks, so they run less often.
services:
  gateway: &patient
    healthcheck: { interval: 15s, start_period: 5m }
  claude: *patient
  nats: *patient
  redis: *patient
