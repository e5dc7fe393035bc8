# A pool on one host. docs/deploy.md says how to use it with your own data and trainers.
#
#   docker compose run --rm --build client
#   docker compose up -d --scale worker=4
name: speechfeed

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

# One certificate, made at the first start, serves etcd and NATS and lets the daemons in.
x-credentials: &credentials credentials:/run/credentials:ro
x-made: &made
  credentials: {condition: service_completed_successfully}

x-build: &build
  context: .
  target: ${IMAGE_TARGET:-speechfeed}
  args:
    PACKAGES: ${PACKAGES:-}

x-daemon: &daemon
  <<: *confined
  build: *build
  depends_on:
    <<: *made
    etcd: {condition: service_started}
    nats: {condition: service_started}
  tmpfs: [/tmp]
  environment:
    SPEECHFEED_ETCD: https://etcd:2379
    SPEECHFEED_ETCD_CA: &ca /run/credentials/tls/ca.crt
    SPEECHFEED_ETCD_CERT: &cert /run/credentials/tls/tls.crt
    SPEECHFEED_ETCD_KEY: &key /run/credentials/tls/tls.key
    SPEECHFEED_NATS: tls://nats:4222
    SPEECHFEED_NATS_CA: *ca
    SPEECHFEED_NATS_CERT: *cert
    SPEECHFEED_NATS_KEY: *key
    SPEECHFEED_HTTP: 0.0.0.0:8080
    SPEECHFEED_CONNECT_TIMEOUT: 2m

# A job names files by path, so the data keeps the path that it has on the host.
x-data: &data ${DATA_DIR:-no-data}:${DATA_DIR:-/data}:ro
x-allow: &allow --allow=${DATA_DIR:-/data},/example
# Jobs may run their own code only if this names an interpreter.
x-python: &python --python=${POOL_PYTHON:-}
x-socket: &socket ${SOCKET_DIR:-socket}:/run/speechfeed
x-trainer: &trainer ${TRAINER_USER:-65532:65532}

services:
  credentials:
    <<: *confined
    build: .
    command: [make-credentials, /run/credentials]
    restart: "no"
    network_mode: none
    volumes: ["credentials:/run/credentials"]

  # It runs as its image's root, who owns a new volume, with no capabilities.
  etcd:
    <<: *confined
    image: gcr.io/etcd-development/etcd:v3.7.4
    depends_on: *made
    command:
      - /usr/local/bin/etcd
      - --data-dir=/var/lib/etcd/data
      - --listen-client-urls=https://0.0.0.0:2379
      - --advertise-client-urls=https://etcd:2379
      - --listen-peer-urls=https://0.0.0.0:2380
      - --initial-advertise-peer-urls=https://etcd:2380
      - --initial-cluster=default=https://etcd:2380
      - --client-cert-auth
      - --trusted-ca-file=/run/credentials/tls/ca.crt
      - --cert-file=/run/credentials/tls/tls.crt
      - --key-file=/run/credentials/tls/tls.key
      - --peer-client-cert-auth
      - --peer-trusted-ca-file=/run/credentials/tls/ca.crt
      - --peer-cert-file=/run/credentials/tls/tls.crt
      - --peer-key-file=/run/credentials/tls/tls.key
      - --auto-compaction-retention=5m
      - --log-level=warn
    volumes: [*credentials, "etcd:/var/lib/etcd"]

  nats:
    <<: *confined
    image: nats:2.15.3
    user: "65532:65532"
    depends_on: *made
    command:
      - --addr=0.0.0.0
      - --port=4222
      - --tlsverify
      - --tlscacert=/run/credentials/tls/ca.crt
      - --tlscert=/run/credentials/tls/tls.crt
      - --tlskey=/run/credentials/tls/tls.key
    volumes: [*credentials]

  coordinator:
    <<: *daemon
    command: [coordinator, *allow, *python]
    volumes: [*credentials, *data, "cache:/var/cache/speechfeed"]

  worker:
    <<: *daemon
    command: [worker, *allow, *python, --disk-cache-size=0]
    # It reads the archives that the coordinator has unpacked. The image names this folder as its cache.
    volumes: [*credentials, *data, "cache:/var/cache/speechfeed:ro"]
    deploy:
      replicas: 2

  consumer:
    <<: *daemon
    command: [consumer, --socket=/run/speechfeed/consumer.sock]
    user: *trainer
    volumes: [*credentials, *socket]

  # Pulls an epoch for two ranks, compares it with `speechfeed dump`, and exits.
  client:
    <<: *confined
    build: *build
    command: [check-epoch, /example/job.yaml]
    user: *trainer
    restart: "no"
    depends_on: [coordinator, worker, consumer]
    network_mode: none
    tmpfs: [/tmp]
    environment:
      SPEECHFEED_SOCKET: /run/speechfeed/consumer.sock
    volumes: [*data, *socket]

volumes:
  cache:
  credentials:
  etcd:
  no-data:
  socket:

networks:
  default:
    internal: true
