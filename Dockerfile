# Targets: gateway, worker-claude, worker-codex, worker-gemini, and demo-model.
# For example: docker build --target worker-claude -t agentshim-worker-claude .
ARG GO_IMAGE=golang:1.26-bookworm
# A Debian with Node 20 or later.
ARG NODE_IMAGE=node:22-bookworm-slim

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS source
WORKDIR /src
ENV CGO_ENABLED=0
COPY go.mod go.sum ./
RUN go mod download
COPY . .

FROM source AS build
ARG TARGETARCH
ARG VERSION
RUN --mount=type=cache,target=/root/.cache/go-build \
    GOWORK=off GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/agentshim ./cmd/agentshim

FROM $NODE_IMAGE AS system
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git git-lfs openssh-client procps ripgrep tini \
    && rm -rf /var/lib/apt/lists/* \
    && echo 'agent:x:65532:65532::/home/agent:/bin/bash' >>/etc/passwd && echo 'agent:x:65532:' >>/etc/group \
    && install -d -o 65532 -g 65532 /data /home/agent

FROM scratch AS gateway
COPY --from=system /usr/bin/tini-static /usr/bin/tini
COPY --from=system /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/agentshim /usr/local/bin/
ENV PATH=/usr/local/bin:/usr/bin
USER 65532:65532
EXPOSE 9910
ENTRYPOINT ["/usr/bin/tini", "--", "agentshim"]
CMD ["gateway"]

# A worker with no CLI yet. It writes only to /data and /tmp.
# Java and ssh take the home from /etc/passwd, not from HOME. The chart mounts the agent's home there, in the sandbox container only.
FROM system AS worker
COPY --from=build /out/agentshim /usr/local/bin/
COPY --chmod=755 clis/package.json deploy/install-cli.sh /opt/cli/pinned/
ENV PATH=/opt/cli/node_modules/.bin:/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8 HOME=/data SHIM_DATA_DIR=/data SHIM_LISTEN=:9910
ENTRYPOINT ["/usr/bin/tini", "--", "agentshim"]
CMD ["worker"]

FROM worker AS worker-claude
RUN /opt/cli/pinned/install-cli.sh @anthropic-ai/claude-code
ENV SHIM_AGENT=claude
USER 65532:65532

FROM worker AS worker-codex
RUN /opt/cli/pinned/install-cli.sh @openai/codex
ENV SHIM_AGENT=codex
USER 65532:65532

FROM worker AS worker-gemini
RUN /opt/cli/pinned/install-cli.sh @google/gemini-cli
ENV SHIM_AGENT=gemini
USER 65532:65532

FROM source AS build-demo-model
ARG TARGETARCH
RUN --mount=type=cache,target=/root/.cache/go-build GOARCH=$TARGETARCH go build -o /out/model ./tools/cmd/model

FROM scratch AS demo-model
COPY --from=build-demo-model /out/model /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/model", ":8080"]
