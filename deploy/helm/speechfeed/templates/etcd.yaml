{{- if not .Values.etcd.external -}}
{{- $this := list $ "etcd" -}}
{{- $own := .Values.etcd -}}
{{- $name := printf "%s-etcd" (include "speechfeed.name" .) -}}
{{- $domain := include "speechfeed.etcd.domain" . -}}
apiVersion: v1
kind: Service
metadata: {{- include "speechfeed.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  {{- /* Members must find each other before any is ready. */}}
  publishNotReadyAddresses: true
  selector: {{- include "speechfeed.selector" $this | nindent 4 }}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "speechfeed.metadata" $this | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: 3
  podManagementPolicy: Parallel
  {{- /* Every key hangs on a lease, so nothing is worth keeping past the release. */}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  selector:
    matchLabels: {{- include "speechfeed.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "speechfeed.podMetadata" (append $this "2381") | nindent 6 }}
    spec:
      {{- include "speechfeed.pod" (list $ $own (dict "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch")) | nindent 6 }}
      {{- include "speechfeed.spread" $this | nindent 6 }}
      containers:
        - name: etcd
          image: {{ quote $own.image }}
          command: [/usr/local/bin/etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=https://$(POD_NAME).{{ $domain }}:2379
            - --initial-advertise-peer-urls=https://$(POD_NAME).{{ $domain }}:2380
            - --initial-cluster={{ range until 3 }}{{ if . }},{{ end }}{{ $name }}-{{ . }}=https://{{ $name }}-{{ . }}.{{ $domain }}:2380{{ end }}
            - --auto-compaction-retention=5m
            {{- range list "" "peer-" }}
            - --{{ . }}client-cert-auth
            - --{{ . }}trusted-ca-file=/etc/etcd/tls/ca.crt
            - --{{ . }}cert-file=/etc/etcd/tls/tls.crt
            - --{{ . }}key-file=/etc/etcd/tls/tls.key
            {{- end }}
            {{- /* A pod's address need not resolve back to its name. The CA is still checked. */}}
            - --peer-skip-client-san-verification
            - --log-level=warn
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: http, containerPort: 2381}
          securityContext: {{- include "speechfeed.confined" . | nindent 12 }}
          resources: {{- toYaml $own.resources | nindent 12 }}
          {{- include "speechfeed.probes" (list "/livez" "/readyz") | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: tls, mountPath: /etc/etcd/tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: {{ include "speechfeed.etcd.tlsSecret" . | quote }}}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $own.storage.size }}}
---
{{ include "speechfeed.budget" (append $this 1) }}
{{- end }}
