# These stand in for other projects' images, so that the test needs no registry. NATS and Redis are the real programs.
FROM localhost/node AS debian
RUN apt-get update && apt-get install --yes --no-install-recommends busybox-static
RUN mkdir -p /base/bin /base/data && cp /bin/busybox /base/bin/ && chroot /base /bin/busybox --install -s /bin \
    && cp --parents -L /lib64/ld-linux-x86-64.so.2 /lib/x86_64-linux-gnu/lib[cm].so.6 \
        /lib/x86_64-linux-gnu/libdl.so.2 /lib/x86_64-linux-gnu/libpthread.so.0 /lib/x86_64-linux-gnu/librt.so.1 /base/

FROM scratch AS base
COPY --from=debian /base /
ENV PATH=/usr/local/bin:/bin

FROM base AS pause
ENTRYPOINT ["sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]

FROM base AS nats
COPY bin/nats-server /usr/local/bin/

FROM base AS redis
COPY bin/redis-server bin/redis-cli /usr/local/bin/
COPY lib /usr/local/lib

# This one only answers on Jaeger's ports. Given a configuration, it is Compose's collector, which has no query API.
FROM base AS jaeger
ENTRYPOINT ["sh", "-c", "echo traces >/data/index.html; [ $0 = --config ] || httpd -h /data -p 16686; exec httpd -f -h /data -p 4318"]
