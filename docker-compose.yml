# 2 routers and 3 nodes that host the bank example. PostgreSQL stores the entities, and 3 NATS servers store
# membership, reports and events. Secrets come from .env: see docs/operations.md.
# There is no TLS, so the stores publish no port and the routers are published on the host's loopback address only.
name: shardling

x-nats: &nats # 2.15.0 to 2.15.3 can lose acknowledged writes on power loss, and Shardling rejects them.
  image: nats:2.15.4-alpine
  command: [nats-server, --config, /etc/nats/shardling.conf]
  restart: unless-stopped
  healthcheck:
    test: [CMD-SHELL, "wget -q -O /dev/null http://$$NATS_HOST:8222/healthz"]
    interval: 2s
    retries: 30

# nats-server parses each variable as a value of its configuration, hence the inner quotes.
x-nats-environment: &nats-environment
  NATS_PASSWORD: '"${NATS_PASSWORD:?must be set in .env}"'
  NATS_ROUTE_PASSWORD: '"${NATS_ROUTE_PASSWORD:?must be set in .env}"'
  NATS_ROUTES: >-
    ["nats://route:${NATS_ROUTE_PASSWORD}@nats-1:6222",
    "nats://route:${NATS_ROUTE_PASSWORD}@nats-2:6222",
    "nats://route:${NATS_ROUTE_PASSWORD}@nats-3:6222"]

x-shardling: &shardling
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment:
    SHARDLING_STORE: nats://shardling:${NATS_PASSWORD}@nats-1:4222,nats-2:4222,nats-3:4222
    SHARDLING_STATE_STORE: postgres://shardling:${POSTGRES_PASSWORD}@postgres:5432/shardling
    SHARDLING_TOKENS: |
      peer ${PEER_TOKEN:?must be set in .env}
      admin ${ADMIN_TOKEN:?must be set in .env} operator
      client ${CLIENT_TOKEN:?must be set in .env} app
    # Allows tokens and store passwords without TLS on the project's private network.
    SHARDLING_INSECURE: "true"
  depends_on:
    nats-1: { condition: service_healthy }
    nats-2: { condition: service_healthy }
    nats-3: { condition: service_healthy }
    postgres: { condition: service_healthy }

# Podman does not set HOSTNAME for a health check.
x-health: &health
  interval: 10s
  # The check starts Node.js, which can take over 5 s on a busy host.
  timeout: 20s
  start_period: 60s

services:
  nats-1:
    <<: *nats
    environment: { <<: *nats-environment, NATS_HOST: nats-1 }
    volumes: [./deploy/nats.conf:/etc/nats/shardling.conf:ro, nats-1:/data]
  nats-2:
    <<: *nats
    environment: { <<: *nats-environment, NATS_HOST: nats-2 }
    volumes: [./deploy/nats.conf:/etc/nats/shardling.conf:ro, nats-2:/data]
  nats-3:
    <<: *nats
    environment: { <<: *nats-environment, NATS_HOST: nats-3 }
    volumes: [./deploy/nats.conf:/etc/nats/shardling.conf:ro, nats-3:/data]

  postgres:
    image: postgres:18
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      POSTGRES_USER: shardling
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?must be set in .env}"
      POSTGRES_DB: shardling
      POSTGRES_INITDB_ARGS: --data-checksums
    healthcheck:
      # Over TCP, because the temporary server that initializes the database accepts only Unix socket connections.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=shardling]
      interval: 2s
      retries: 30
    volumes: [postgres:/var/lib/postgresql]

  # Each container listens on its own host name, which the others can resolve, so the services can be scaled.
  router:
    <<: *shardling
    command: [sh, -c, "exec shardling router --listen $$HOSTNAME:7400"]
    healthcheck: { <<: *health, test: [CMD-SHELL, "shardling health $${HOSTNAME:-$$(uname -n)}:7400"] }
    # The engine selects a free host port for each replica. With a range, Docker Desktop may give 2 replicas the same one.
    ports: ["127.0.0.1::7400"]
    deploy: { replicas: 2 }
  node:
    <<: *shardling
    command: [sh, -c, "exec shardling node examples/bank/entities.ts --listen $$HOSTNAME:7401"]
    healthcheck: { <<: *health, test: [CMD-SHELL, "shardling health $${HOSTNAME:-$$(uname -n)}:7401"] }
    deploy: { replicas: 3 }

volumes:
  nats-1:
  nats-2:
  nats-3:
  postgres:
