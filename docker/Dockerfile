# docker build -f docker/Dockerfile -t traind .
# On bases that have the CUDA toolkit it gets the CUDA module too; compose.yaml names them.
ARG BUILD_BASE=debian:12-slim
ARG BASE=debian:12-slim

FROM ${BUILD_BASE} AS build
WORKDIR /source
COPY docker/install.sh docker/fetch_arrow.sh docker/packages.txt docker/
RUN docker/install.sh build package
COPY . .
RUN make package

FROM ${BASE}
COPY --from=build /source/build/traind_*.deb /tmp/
# The user comes first, so that its number is the same in every image and a volume outlives an upgrade.
# hadolint ignore=DL3008
RUN useradd --uid 10001 --user-group --home-dir /var/lib/traind --shell /usr/sbin/nologin --no-log-init traind \
    && install -d -o traind -g traind -m 700 /var/lib/traind \
    && apt-get update \
    && apt-get install -y --no-install-recommends /tmp/traind_*.deb systemd-standalone-sysusers ca-certificates curl \
    && rm -rf /tmp/traind_*.deb /var/lib/apt/lists/*

USER 10001:10001
# It names the token's file, not the token.
# hadolint ignore=DL3064
ENV TRAIND_LISTEN=0.0.0.0:8080 TRAIND_DATA_DIR=/var/lib/traind TRAIND_TOKEN_FILE=/run/secrets/token
VOLUME /var/lib/traind
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=5s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8080/healthz"]
ENTRYPOINT ["traind"]
CMD ["serve"]
