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
RUN mkdir out/empty out/doc && install -m 644 LICENSE out/doc/
RUN go run ./deploy/make-notices ./cmd/... ./deploy/make-credentials ./tests/deploy/check-epoch >out/doc/NOTICES.txt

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
USER 1000:1000

FROM debian:13-slim AS ffmpeg
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates ffmpeg && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/out/bin/ /usr/local/bin/
COPY --from=build /src/out/doc/ /usr/share/doc/speechfeed/
COPY --from=build --chown=65532:65532 /src/out/empty /run/credentials
COPY --from=build --chown=65532:65532 /src/out/empty /run/speechfeed
COPY --from=build --chown=65532:65532 /src/out/empty /var/cache/speechfeed
COPY --from=example /example /example
USER 65532:65532
CMD ["speechfeed", "--help"]

FROM python:3.13-slim AS python
RUN apt-get update && apt-get install -y --no-install-recommends ffmpeg && rm -rf /var/lib/apt/lists/*
# The packages that the jobs' functions import, parted by spaces.
ARG PACKAGES=""
RUN pip install --no-cache-dir numpy jinja2 $PACKAGES
COPY --from=build /src/out/bin/ /usr/local/bin/
COPY --from=build /src/out/doc/ /usr/share/doc/speechfeed/
COPY --from=build --chown=65532:65532 /src/out/empty /run/credentials
COPY --from=build --chown=65532:65532 /src/out/empty /run/speechfeed
COPY --from=build --chown=65532:65532 /src/out/empty /var/cache/speechfeed
COPY --from=example /example /example
USER 65532:65532
CMD ["speechfeed", "--help"]

FROM gcr.io/distroless/static-debian13:nonroot AS speechfeed
COPY --from=build /src/out/bin/ /usr/local/bin/
COPY --from=build /src/out/doc/ /usr/share/doc/speechfeed/
# A new named volume takes the owner of the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /src/out/empty /run/credentials
COPY --from=build --chown=65532:65532 /src/out/empty /run/speechfeed
COPY --from=build --chown=65532:65532 /src/out/empty /var/cache/speechfeed
COPY --from=example /example /example
USER 65532:65532
CMD ["speechfeed", "--help"]
