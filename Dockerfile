ARG BUILD_IMAGE=docker.io/library/golang:1.26
# Holds CA certificates, time zones and the user 65532, and no shell.
ARG BASE_IMAGE=gcr.io/distroless/static-debian12:nonroot

# Go cross-compiles, so this stage is never emulated.
FROM --platform=$BUILDPLATFORM $BUILD_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/rollcall ./cmd/rollcall \
    && mkdir -p /out/state/rollcall

FROM $BASE_IMAGE
LABEL org.opencontainers.image.source=https://github.com/rollcall/rollcall \
      org.opencontainers.image.licenses=Apache-2.0
COPY LICENSE /usr/share/doc/rollcall/LICENSE
COPY --from=build /out/rollcall /usr/local/bin/rollcall
COPY --from=build --chown=65532:65532 /out/state/rollcall /var/lib/rollcall
# Makes /var/lib/rollcall the default data_dir.
ENV XDG_STATE_HOME=/var/lib
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/rollcall"]
CMD ["serve"]
