# POSTGRES_PASSWORD=... docker compose -f deploy/compose.yaml up -d
name: tutortrace

x-store: &store
  environment:
    TUTORTRACE_DATABASE_URL: postgresql://tutortrace@postgres/tutortrace
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
  depends_on:
    postgres:
      condition: service_healthy

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: tutortrace
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tutortrace]
      interval: 5s
    restart: unless-stopped

  api:
    <<: *store
    build:
      context: ..
      target: cpu
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    ports:
      - 127.0.0.1:8000:8000
    stop_grace_period: 30s
    restart: unless-stopped

  # docker compose -f deploy/compose.yaml run --rm train
  # Exit code 3 is a model that was trained and rightly not promoted.
  train:
    <<: *store
    profiles: [train]
    build:
      context: ..
      target: train
    command: [train, --from, promoted, --promote]
    volumes:
      - checkpoints:/data  # from which a run that was killed resumes

volumes:
  postgres:
  checkpoints:
