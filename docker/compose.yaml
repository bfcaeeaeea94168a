# cp docker/env.example docker/.env, fill it in, then: docker compose -f docker/compose.yaml up
name: toolcrib

x-toolcrib: &toolcrib
  build:
    context: ..
    dockerfile: docker/Dockerfile
  env_file: .env
  environment:
    DATABASE_URL: postgresql://toolcrib:${POSTGRES_PASSWORD:?set it in docker/.env}@postgres/toolcrib
    REDIS_URL: redis://redis:6379/0
  volumes:
    - data:/data # Keys, attachments and the embedding model.
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    prepare: { condition: service_completed_successfully }

services:
  # Migrates, and prints the first admin's sign-in link.
  prepare:
    <<: *toolcrib
    command: toolcrib prepare
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }

  web:
    <<: *toolcrib
    command: toolcrib serve --host 0.0.0.0 --port 8000
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 45s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          import http.client
          connection = http.client.HTTPConnection("127.0.0.1", 8000)
          connection.request("GET", "/healthz")
          assert connection.getresponse().status == 200
      interval: 10s
      timeout: 5s
      start_period: 2m

  worker:
    <<: *toolcrib
    command: celery --app assistant.site.celery worker
    healthcheck:
      test: celery --app assistant.site.celery inspect ping --timeout 10 --destination celery@$$(hostname)
      interval: 1m
      timeout: 30s
      start_period: 1m

  beat:
    <<: *toolcrib
    command: celery --app assistant.site.celery beat --schedule /tmp/beat-schedule
    healthcheck:
      # While it sends tasks, beat saves its schedule every three minutes.
      test: find /tmp -maxdepth 1 -name 'beat-schedule*' -mmin -10 | grep -q .
      interval: 1m
      start_period: 1m

  postgres:
    image: pgvector/pgvector:pg17
    # Postgres would otherwise log failed statements, and with them what people wrote.
    command: postgres -c max_connections=300 -c log_min_error_statement=panic -c log_error_verbosity=terse
    environment:
      POSTGRES_USER: toolcrib
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username toolcrib
      interval: 5s

  redis:
    image: redis:8
    command: [redis-server, --save, ""] # Nothing in it needs to survive a restart.
    restart: unless-stopped
    healthcheck:
      test: redis-cli ping
      interval: 5s

volumes:
  data:
  postgres:
