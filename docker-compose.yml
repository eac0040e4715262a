# docker compose up --detach
# docker compose --profile gpu up --detach
# docker compose exec api attractor token
name: attractor

x-environment: &environment
  ATTRACTOR_REDIS_URL: redis://redis:6379/0
  ATTRACTOR_BLOB_URL: /var/lib/attractor/blobs
  # These have no value, and so take that of your shell or of `.env`.
  ATTRACTOR_ALLOWED_HOSTS:
  ATTRACTOR_CHECKPOINT_INTERVAL:
  ATTRACTOR_CPU_SLOTS:
  ATTRACTOR_DATA_MIRROR:
  ATTRACTOR_EXPIRE_DAYS:
  ATTRACTOR_LEASE:
  ATTRACTOR_MAX_UNFINISHED:
  ATTRACTOR_MAX_UPLOAD_BYTES:
  ATTRACTOR_OIDC_CLAIM:
  ATTRACTOR_OIDC_CLIENT_ID:
  ATTRACTOR_OIDC_CLIENT_SECRET:
  ATTRACTOR_OIDC_ISSUER:
  ATTRACTOR_PLUGINS:
  ATTRACTOR_PUBLIC_URL:
  ATTRACTOR_QUICK_SLOTS:
  ATTRACTOR_QUOTA_BYTES:
  ATTRACTOR_QUOTA_HOURS:
  ATTRACTOR_QUOTA_JOBS:
  ATTRACTOR_THREADS:
  ATTRACTOR_TURN:
  ATTRACTOR_WARM_UP:

x-service: &service
  restart: unless-stopped
  init: true
  depends_on:
    redis:
      condition: service_healthy

x-worker: &worker
  <<: *service
  build:
    context: .
    target: worker
  environment: *environment
  volumes:
    - blobs:/var/lib/attractor/blobs
    - worker-home:/var/lib/attractor/home
  stop_grace_period: 15s
  healthcheck:
    test: [CMD, attractor, worker, --check]
    interval: 30s
    timeout: 20s
    start_period: 2m

services:
  redis:
    image: redis:8-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s

  api:
    <<: *service
    build:
      context: .
      target: api
    command: [attractor, api]
    environment:
      <<: *environment
      ATTRACTOR_HOST: 0.0.0.0
    ports:
      - 127.0.0.1:8750:8750
    volumes:
      - blobs:/var/lib/attractor/blobs
      - api-home:/var/lib/attractor/home
    healthcheck:
      test: [CMD, python, -c, "import httpx2; httpx2.get('http://127.0.0.1:8750/health').raise_for_status()"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *worker
    command: [attractor, worker, --lane, quick, --lane, cpu]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [attractor, worker, --lane, gpu]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  redis:
  blobs:
  api-home:
  worker-home:
