# To start the gateway, and a worker for each agent whose API key is in your environment or in .env:
#   docker compose up --build --wait
# To try Claude Code on a scripted model instead, set no key and run:
#   docker compose --profile demo up --build --wait
# To print the token for http://127.0.0.1:9910/mcp:
#   docker compose exec redis cat /secrets/token
name: agentshim

x-environment: &environment
  SHIM_NATS_URL: nats://agentshim@nats:4222
  SHIM_NATS_PASSWORD_FILE: /secrets/nats
  SHIM_REDIS_URL: redis://redis:6379
  SHIM_REDIS_PASSWORD_FILE: /secrets/redis
  SHIM_ALLOWED_REPOS: ${SHIM_ALLOWED_REPOS:-}
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-worker-environment: &worker-environment
  <<: *environment
  SHIM_GIT_TOKEN: ${SHIM_GIT_TOKEN:-}
  # There is only one caller, so the weaker isolation of a kernel before Linux 6.12 is acceptable.
  SHIM_TRUSTED_CALLERS: "true"

x-service: &service
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped
  # Put any other setting in settings.env. docs/settings.md lists them.
  # That includes SHIM_BLOB_URL, SHIM_BLOB_ACCESS_KEY and SHIM_BLOB_SECRET_KEY, for a bucket in place of NATS: see docs/storage.md.
  env_file: [{ path: settings.env, required: false }]
  depends_on:
    nats: { condition: service_healthy }
    redis: { condition: service_healthy }
  healthcheck: { test: [CMD, agentshim, health], interval: 5s, start_period: 30s }

x-worker: &worker
  <<: *service
  stop_grace_period: 40s
  tmpfs: ["/tmp:exec,mode=1777"]

services:
  gateway:
    <<: *service
    build: { context: ../.., target: gateway }
    environment:
      <<: *environment
      SHIM_TOKEN_FILE: /secrets/token
      SHIM_ALLOWED_HOSTS: localhost,127.0.0.1,gateway
      SHIM_TRACE_URL: http://127.0.0.1:16686/trace/
    volumes: [secrets:/secrets:ro]
    ports: ["127.0.0.1:9910:9910"]

  # Each agent gets one worker if its API key is set, and none otherwise. CLAUDE_WORKERS and its siblings override that.
  claude:
    <<: *worker
    build: { context: ../.., target: worker-claude }
    deploy: { replicas: "${CLAUDE_WORKERS:-0${ANTHROPIC_API_KEY:+1}}" }
    environment:
      <<: *worker-environment
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      ANTHROPIC_BASE_URL: ${ANTHROPIC_BASE_URL:-}
      CLAUDE_CODE_OAUTH_TOKEN: ${CLAUDE_CODE_OAUTH_TOKEN:-}
    volumes: [secrets:/secrets:ro, claude:/data]

  codex:
    <<: *worker
    build: { context: ../.., target: worker-codex }
    deploy: { replicas: "${CODEX_WORKERS:-0${OPENAI_API_KEY:+1}}" }
    environment:
      <<: *worker-environment
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
    volumes: [secrets:/secrets:ro, codex:/data]

  gemini:
    <<: *worker
    build: { context: ../.., target: worker-gemini }
    deploy: { replicas: "${GEMINI_WORKERS:-0${GEMINI_API_KEY:+1}}" }
    environment:
      <<: *worker-environment
      GEMINI_API_KEY: ${GEMINI_API_KEY:-}
      GOOGLE_GEMINI_BASE_URL: ${GOOGLE_GEMINI_BASE_URL:-}
    volumes: [secrets:/secrets:ro, gemini:/data]

  demo-claude:
    <<: *worker
    profiles: [demo]
    build: { context: ../.., target: worker-claude }
    environment:
      <<: *worker-environment
      ANTHROPIC_API_KEY: scripted
      ANTHROPIC_BASE_URL: http://demo-model:8080
    volumes: [secrets:/secrets:ro, claude:/data]

  demo-model:
    profiles: [demo]
    build: { context: ../.., target: demo-model }
    init: true

  # This runs before the servers. It generates the token and the passwords once, and writes the servers' config files.
  secrets:
    image: &redis-image redis:8.8-alpine
    entrypoint: [sh, -euc]
    command:
      - |
        for name in token nats redis; do
          [ -s "/secrets/$$name" ] || echo "s$$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >"/secrets/$$name"
        done
        cat >/secrets/nats.conf <<END
        jetstream { store_dir: /data, sync_interval: always }
        authorization { user: agentshim, password: "$$(cat /secrets/nats)" }
        http: 127.0.0.1:8222
        END
        echo "requirepass $$(cat /secrets/redis)" >/secrets/redis.conf
    volumes: [secrets:/secrets]
    network_mode: none

  nats:
    image: nats:2.15.3-alpine
    command: [nats-server, --config, /secrets/nats.conf]
    volumes: [secrets:/secrets:ro, nats:/data]
    restart: unless-stopped
    depends_on: &after-secrets
      secrets: { condition: service_completed_successfully }
    healthcheck: { test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"], interval: 2s, start_period: 30s }

  redis:
    image: *redis-image
    command: [redis-server, /secrets/redis.conf, --dir, /data, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes: [secrets:/secrets:ro, redis:/data]
    restart: unless-stopped
    depends_on: *after-secrets
    healthcheck: { test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/redis) redis-cli ping | grep -q PONG"], interval: 2s, start_period: 30s }

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]

volumes:
  secrets:
  nats:
  redis:
  claude:
  codex:
  gemini:
