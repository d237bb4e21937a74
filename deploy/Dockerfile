# From the repository's root: docker build -f deploy/Dockerfile -t usher:0.1.0 .
FROM rust:1.100-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends protobuf-compiler libprotobuf-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --release --locked --features etcd \
    && mkdir -p /empty/data

# For compose/: the build of etcd that the tests run on.
FROM debian:bookworm-slim AS etcd
RUN apt-get update \
    && apt-get install -y --no-install-recommends etcd-server etcd-client \
    && rm -rf /var/lib/apt/lists/*
CMD ["etcd"]

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/usher /usr/local/bin/usher
COPY --from=build --chown=65532:65532 /empty/data /data
USER 65532:65532
# On this address the server starts only with TLS, or with USHER_BEHIND_TLS_PROXY.
ENV USHER_DATA_DIR=/data USHER_LISTEN=0.0.0.0:7420 USHER_LOG_FORMAT=json
VOLUME /data
EXPOSE 7420
ENTRYPOINT ["/usr/local/bin/usher"]
CMD ["serve"]
