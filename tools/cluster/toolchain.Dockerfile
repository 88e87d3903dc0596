# A team's toolchain on top of the worker's image, as docs/deploying.md describes.
FROM localhost/worker
USER root
RUN apt-get update && apt-get install --yes --no-install-recommends python3 postgresql-15
ENV PATH=$PATH:/usr/lib/postgresql/15/bin
USER 65532:65532
