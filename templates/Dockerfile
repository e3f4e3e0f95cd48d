# google/pprof with a symbolizer that reads zstd (LLVM 16 or later), and Graphviz.
# Behind a company registry, set $SYMBOLIZE_GO_IMAGE and $SYMBOLIZE_BASE_IMAGE.
# The names are in full because Podman has no default registry.
ARG GO_IMAGE=docker.io/library/golang:1.26-bookworm
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${GO_IMAGE} AS build
ARG PPROF_VERSION=v0.0.0-20261207092506-5fc685c84086
RUN CGO_ENABLED=0 GOBIN=/out go install github.com/google/pprof@${PPROF_VERSION}

FROM ${BASE_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends graphviz llvm-19 \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s /usr/bin/llvm-symbolizer-19 /usr/local/bin/llvm-symbolizer
COPY --from=build /out/pprof /usr/local/bin/pprof
