# docs/deploy.md explains these. values.schema.json refuses unknown keys.

# Built from the clone's Dockerfile; push it where your nodes can pull it.
image: localhost/speechfeed:0.1.0
imagePullPolicy: IfNotPresent
# Names of Secrets.
imagePullSecrets: []

logLevel: info

# Releases that share an external etcd or NATS each need their own.
pool: default

# The interpreter with which jobs may run their own code, such as python3 in the image's target python.
# That code has all the rights of coordinators and workers. Empty refuses such jobs.
python: ""

# Of coordinators, workers, consumers and the test. Add supplementalGroups to read a group's data.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532

# What coordinators and workers may read. Nothing else is passed to --allow.
data:
  # Mounted read-only, at the paths that jobs and manifests use:
  #   - mountPath: /data/librispeech
  #     subPath: librispeech    # optional
  #     volume: {persistentVolumeClaim: {claimName: corpora, readOnly: true}}
  volumes: []
  # Prefixes such as s3://corpora/speech/, hf://datasets/my-lab/speech or https://example.org/speech/.
  urls: []
  # A Secret whose keys become variables: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, AWS_ENDPOINT_URL.
  secret: ""
  # The small corpus at /example in the image, which `helm test` reads.
  example: true

# For all pods but etcd and NATS. Without a name the chart makes an account with no rights.
serviceAccount:
  name: ""
  annotations: {}

# Every component also takes nodeSelector, tolerations, affinity, priorityClassName and podAnnotations.
# Coordinators, workers and consumers take env too.

coordinator:
  replicas: 2
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 8Gi}
  cache:
    # A volume source for catalogs and unpacked archives. Empty is an emptyDir, so a new pod indexes again.
    volume: {}
    # Workers mount that volume too, so that unpacked archives need not pass through the leader.
    shared: false

worker:
  # Used when autoscaling is off.
  replicas: 2
  autoscaling:
    enabled: true
    minReplicas: 2
    maxReplicas: 16
    targetCPUPercent: 70
    # Longer than a validation pass or a checkpoint, during which workers idle.
    scaleDownAfterSeconds: 600
  maxUnavailable: 25%
  # A worker uses as many cores as it requests.
  resources:
    requests: {cpu: "2", memory: 2Gi}
    limits: {memory: 4Gi}
  # Keeps the remote shards of a job's batch.shard_window on disk.
  cache:
    # 0 keeps none.
    sizeGB: 10
    # A volume source. Empty is an emptyDir.
    volume: {}

consumer:
  socket:
    # The socket is consumer.sock in this folder of each node.
    hostPath: /run/speechfeed
    # Trainers need this group to connect.
    group: 7707
    # An init container, root without capabilities, makes the folder writable for the consumer.
    # Turn it off if your nodes make the folder.
    prepare: true
    prepareImage: busybox:1.37.0
  # Each consumer holds the NATS server for its own batches, and workers dial it.
  direct: false
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

etcd:
  # URLs of your own etcd. Empty bundles three members.
  external: []
  # A Secret with ca.crt, tls.crt and tls.key. For the bundled etcd, empty makes one.
  tlsSecret: ""
  # False if tlsSecret holds only ca.crt. External only.
  clientCert: true
  # A Secret with username and password. External only.
  authSecret: ""
  image: gcr.io/etcd-development/etcd:v3.7.4
  storage:
    size: 4Gi
    # Empty is the cluster's default.
    className: ""
  resources:
    requests: {cpu: 200m, memory: 256Mi}
    limits: {memory: 2Gi}

nats:
  # URLs of your own NATS. Empty bundles one server.
  external: []
  # A Secret with ca.crt, tls.crt and tls.key. For the bundled NATS, empty makes one.
  tlsSecret: ""
  # False if tlsSecret holds only ca.crt. External only.
  clientCert: true
  # A Secret with credentials. For the bundled NATS, empty makes one.
  authSecret: ""
  # Its keys: password (username and password) or, external only, token (token) or creds (nats.creds).
  auth: password
  image: nats:2.15.3
  resources:
    requests: {cpu: "1", memory: 512Mi}
    limits: {memory: 4Gi}

networkPolicy:
  enabled: true
  # Peers that may reach the health and metrics ports, such as
  #   - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  metricsFrom: []

test:
  # The job whose first epoch `helm test` checks. Its dump must fit in the pod's /tmp.
  job: /example/job.yaml
