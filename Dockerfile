# The default target is the static, non-root image of every role.
# docs/deploy.md describes the others: `ffmpeg`, `python` and `trainer`.

FROM --platform=$BUILDPLATFORM golang:1.27.3 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY deploy/make-credentials deploy/make-credentials
COPY deploy/make-notices deploy/make-notices
COPY internal internal
COPY pkg pkg
COPY tests/deploy/check-epoch tests/deploy/check-epoch
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -ldflags="-s -w" -o out/bin/ ./cmd/... ./deploy/make-credentials ./tests/deploy/check-epoch
COPY LICENSE ./
RUN mkdir out/doc && install -m 644 LICENSE out/doc/
RUN go run ./deploy/make-notices ./cmd/... ./deploy/make-credentials ./tests/deploy/check-epoch >out/doc/NOTICES.txt
# A new named volume takes the owner of the folder that it is mounted on.
RUN for folder in run/credentials run/speechfeed var/cache/speechfeed; do mkdir -p out/volumes/$folder && chown 65532:65532 out/volumes/$folder || exit; done

FROM --platform=$BUILDPLATFORM python:3.13-slim AS example
RUN pip install --no-cache-dir numpy
COPY examples/job.yaml examples/make_corpus.py /example/
RUN python /example/make_corpus.py && chmod -R a+rX /example

FROM python:3.13-slim AS trainer
RUN pip install --no-cache-dir torch==2.10.0
COPY pyproject.toml hatch_build.py /src/
COPY python /src/python
# An editable install needs no Go, and takes its binary from bin/.
COPY --from=build /src/out/bin/speechfeed /src/bin/
RUN pip install --no-cache-dir --editable /src && chmod -R a+rX /src
COPY --chmod=644 examples/job.yaml examples/train.py /example/
RUN chmod 755 /example
COPY --from=build /src/out/doc/ /usr/share/doc/speechfeed/
# User 1000 has no name and no home. PyTorch asks for the one, and the loader's own server for a cache.
ENV USER=trainer SPEECHFEED_CACHE=/tmp/speechfeed-cache
USER 1000:1000

# What the three images of the daemons have in common.
FROM scratch AS files
COPY --from=build /src/out/bin/ /usr/local/bin/
COPY --from=build /src/out/doc/ /usr/share/doc/speechfeed/
COPY --from=build /src/out/volumes/ /
COPY --from=example /example /example

FROM debian:13-slim AS ffmpeg
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates ffmpeg && rm -rf /var/lib/apt/lists/*
COPY --from=files / /
ENV SPEECHFEED_CACHE=/var/cache/speechfeed
USER 65532:65532
CMD ["speechfeed", "--help"]

FROM python:3.13-slim AS python
RUN apt-get update && apt-get install -y --no-install-recommends ffmpeg && rm -rf /var/lib/apt/lists/*
# The packages that the jobs' functions import, parted by spaces.
ARG PACKAGES=""
RUN pip install --no-cache-dir numpy jinja2 $PACKAGES
COPY --from=files / /
ENV SPEECHFEED_CACHE=/var/cache/speechfeed
USER 65532:65532
CMD ["speechfeed", "--help"]

FROM gcr.io/distroless/static-debian13:nonroot AS speechfeed
COPY --from=files / /
ENV SPEECHFEED_CACHE=/var/cache/speechfeed
USER 65532:65532
CMD ["speechfeed", "--help"]
