# Two targets: `api`, without torch, and `worker`, whose torch runs on CPUs and on CUDA.
FROM python:3.11-slim AS base
RUN useradd --create-home --uid 1000 attractor \
    && install -d -o attractor -m 0700 /var/lib/attractor/home /var/lib/attractor/blobs
ENV ATTRACTOR_HOME=/var/lib/attractor/home \
    NUMBA_CACHE_DIR=/var/lib/attractor/home/cache/numba \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY shared shared
COPY api api
COPY worker worker

FROM base AS api
RUN pip install --constraint constraints.txt '.[api]'
USER attractor
WORKDIR /home/attractor
EXPOSE 8750
CMD ["attractor", "api", "--host", "0.0.0.0"]

FROM base AS worker
RUN pip install --constraint constraints.txt '.[worker]'
USER attractor
WORKDIR /home/attractor
CMD ["attractor", "worker"]
