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

x-daemon: &daemon
  <<: *confined
  build: .
  depends_on: [etcd, nats]
  tmpfs: [/tmp]
  environment:
    SPEECHFEED_ETCD: http://etcd:2379
    SPEECHFEED_NATS: nats://nats:4222
    SPEECHFEED_HTTP: 0.0.0.0:8080
    SPEECHFEED_CONNECT_TIMEOUT: 2m

# A job names files by path, so the data keeps the path that it has on the host.
x-data: &data ${DATA_DIR:-no-data}:${DATA_DIR:-/data}:ro
x-allow: &allow --allow=${DATA_DIR:-/data},/example
x-socket: &socket ${SOCKET_DIR:-socket}:/run/speechfeed
x-trainer: &trainer ${TRAINER_USER:-65532:65532}

services:
  # It runs as its image's root, who owns a new volume, with no capabilities.
  etcd:
    <<: *confined
    image: gcr.io/etcd-development/etcd:v3.7.4
    command:
      - /usr/local/bin/etcd
      - --data-dir=/var/lib/etcd/data
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --listen-peer-urls=http://0.0.0.0:2380
      - --initial-advertise-peer-urls=http://etcd:2380
      - --initial-cluster=default=http://etcd:2380
      - --auto-compaction-retention=5m
      - --log-level=warn
    volumes: ["etcd:/var/lib/etcd"]

  nats:
    <<: *confined
    image: nats:2.15.3
    user: "65532:65532"
    command: [--addr=0.0.0.0, --port=4222]

  coordinator:
    <<: *daemon
    command: [coordinator, *allow, --cache=/var/cache/speechfeed]
    volumes: [*data, "cache:/var/cache/speechfeed"]

  worker:
    <<: *daemon
    command: [worker, *allow, --disk-cache-size=0]
    volumes: [*data]
    deploy:
      replicas: 2

  consumer:
    <<: *daemon
    command: [consumer, --socket=/run/speechfeed/consumer.sock]
    user: *trainer
    volumes: [*socket]

  # Pulls an epoch for two ranks, compares it with `speechfeed dump`, and exits.
  client:
    <<: *confined
    build: .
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
  etcd:
  no-data:
  socket:

# etcd and NATS ask for no credentials here, so nothing may route to them.
networks:
  default:
    internal: true
