# Trains examples/train.py on two pods of two ranks each, fed by a release with default values.
# The lines marked "speechfeed" are all that a trainer of your own needs.
#
#   docker build --target trainer -t localhost/speechfeed-trainer:0.1.0 .
#   kubectl apply --namespace speechfeed -f deploy/helm/trainer-job.yaml
apiVersion: v1
kind: Service
metadata:
  name: trainer
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: trainer
  ports:
    - {name: rendezvous, port: 29500}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      subdomain: trainer
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        supplementalGroups: [7707] # speechfeed: consumer.socket.group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: localhost/speechfeed-trainer:0.1.0
          command:
            - torchrun
            - --nnodes=2
            - --nproc-per-node=2
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --master-addr=trainer-0.trainer
            - --master-port=29500
            - /example/train.py
          env:
            - {name: SPEECHFEED_SOCKET, value: /run/speechfeed/consumer.sock} # speechfeed
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: speechfeed, mountPath: /run/speechfeed, readOnly: true} # speechfeed
            - {name: tmp, mountPath: /tmp}
      volumes:
        # speechfeed: the folder and not the socket, which a restarted consumer makes anew.
        - {name: speechfeed, hostPath: {path: /run/speechfeed, type: Directory}}
        - {name: tmp, emptyDir: {}}
