# Targets: cpu (the default) and gpu serve; train also trains.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS source
WORKDIR /source
COPY . .
ENV PIP_NO_CACHE_DIR=1
RUN python3 -m venv /opt/tutortrace \
    && /opt/tutortrace/bin/pip install -c constraints.txt '.[postgres]'
# Compiled here and for any processor, the kernels spare each new container a minute. Each install
# gives the sources new times, and so needs its own.
ENV NUMBA_CPU_NAME=generic NUMBA_CACHE_DIR=/opt/tutortrace/kernels \
    COMPILE="from tutortrace.serving.model.inference.warming import warm_kernels; warm_kernels()"

FROM source AS cpu-packages
RUN /opt/tutortrace/bin/python -P -c "$COMPILE"

FROM source AS gpu-packages
RUN /opt/tutortrace/bin/pip install -c constraints.txt '.[postgres,cuda]' \
    && /opt/tutortrace/bin/python -P -c "$COMPILE"

FROM source AS train-packages
RUN /opt/tutortrace/bin/pip install -c constraints.txt '.[postgres,train]' \
    && /opt/tutortrace/bin/python -P -c "$COMPILE"

FROM ${BASE_IMAGE} AS runtime
# `db backup` and `db restore` need PostgreSQL's tools.
RUN apt-get update && apt-get install -y --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home --home-dir /data tutortrace
ENV PATH=/opt/tutortrace/bin:$PATH TUTORTRACE_HOME=/data NUMBA_CPU_NAME=generic NUMBA_CACHE_DIR=/tmp/kernels
USER 10001
WORKDIR /data
VOLUME /data
# numba reads only a cache that it may also write.
ENTRYPOINT ["sh", "-c", "cp -r /opt/tutortrace/kernels /tmp; exec tutortrace \"$@\"", "tutortrace"]

FROM runtime AS train
COPY --from=train-packages /opt/tutortrace /opt/tutortrace
CMD ["train", "--from", "promoted", "--promote"]

FROM runtime AS server
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
CMD ["serve", "--host", "0.0.0.0"]

# CUDA and cuDNN come from pip, and the driver from the host's container toolkit.
FROM server AS gpu
COPY --from=gpu-packages /opt/tutortrace /opt/tutortrace
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility TUTORTRACE_DEVICE=cuda

FROM server AS cpu
COPY --from=cpu-packages /opt/tutortrace /opt/tutortrace
ENV TUTORTRACE_DEVICE=cpu
