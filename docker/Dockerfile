# Build from the repository's root: docker build -f docker/Dockerfile .
FROM python:3.11-slim-trixie AS build
COPY . /source
RUN python -m venv /opt/toolcrib \
    && /opt/toolcrib/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim-trixie
# The client is for `toolcrib backup`. Debian 13 has Postgres 17's, as compose.yaml has its server.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data toolcrib
COPY --from=build /opt/toolcrib /opt/toolcrib
ENV PATH=/opt/toolcrib/bin:$PATH TOOLCRIB_HOME=/data/home PYTHONUNBUFFERED=1
# Or links would begin with the container's own name.
ENV TOOLCRIB_URL=http://localhost:8000
USER toolcrib
WORKDIR /data
VOLUME /data
EXPOSE 8000
CMD ["toolcrib", "up", "--host", "0.0.0.0"]
