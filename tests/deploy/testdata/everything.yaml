# Every option that goes with the bundled servers, but consumer.direct, which is in external.yaml.
imagePullSecrets: [registry]
logLevel: debug
podSecurityContext: {runAsUser: 1234567, supplementalGroups: [2000]}
data:
  volumes:
    - {mountPath: /data/read speech, subPath: read, volume: {persistentVolumeClaim: {claimName: corpora, readOnly: true}}}
    - {mountPath: /data/calls, subPath: calls, volume: {persistentVolumeClaim: {claimName: corpora, readOnly: true}}}
  urls: [s3://corpus/speech/, gs://corpus/, az://corpus/, hf://datasets/my-lab/speech]
  secret: s3
  example: false
serviceAccount:
  annotations: {example.org/role: reader}
coordinator:
  replicas: 1
  priorityClassName: important
  cache:
    volume: {persistentVolumeClaim: {claimName: catalogs}}
    shared: true
worker:
  replicas: 2
  autoscaling: {enabled: false}
  maxUnavailable: 1
  cache: {sizeGB: 0, volume: {emptyDir: {sizeLimit: 1Gi}}}
  env: [{name: GOGC, value: "50"}]
  podAnnotations: {example.org/team: speech}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: spot, operator: DoesNotExist}]}]
consumer:
  nodeSelector: {gpu: "yes"}
  socket: {hostPath: /var/run/speechfeed-b, prepare: false}
nats:
  tlsSecret: nats-tls
  authSecret: nats-login
networkPolicy:
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
test:
  job: /data/read speech/job.yaml
