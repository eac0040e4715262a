# Two targets: `api`, without torch, and `worker`, whose torch runs on CPUs and on CUDA.
FROM python:3.14-slim AS base
RUN useradd --create-home --uid 1000 attractor \
    && install -d -o attractor -m 0700 /var/lib/attractor/home /var/lib/attractor/blobs
ENV ATTRACTOR_HOME=/var/lib/attractor/home \
    NUMBA_CACHE_DIR=/var/lib/attractor/home/cache/numba \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1
WORKDIR /src
# The dependencies get a layer of their own, made without the source, so that an edit downloads nothing.
COPY pyproject.toml constraints.txt LICENSE ./
RUN touch README.md

FROM base AS api
RUN pip install --constraint constraints.txt '.[api]'
COPY . .
RUN pip install --no-deps --force-reinstall .
USER attractor
WORKDIR /home/attractor
EXPOSE 8750
CMD ["attractor", "api", "--host", "0.0.0.0"]

FROM base AS worker
# Without the system's OpenMP library, numba would start a second pool of threads beside torch's.
# Triton needs a C compiler to launch its kernels.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 gcc libc6-dev && rm -r /var/lib/apt/lists
RUN pip install --constraint constraints.txt '.[worker]'
COPY . .
RUN pip install --no-deps --force-reinstall .
USER attractor
WORKDIR /home/attractor
CMD ["attractor", "worker"]
