{{- $this := list $ "worker" -}}
{{- $own := .Values.worker -}}
{{- $shared := .Values.coordinator.cache.shared -}}
{{- if and $shared (or (not .Values.coordinator.cache.volume) (hasKey .Values.coordinator.cache.volume "emptyDir")) -}}
{{- fail "coordinator.cache.shared needs a coordinator.cache.volume that all nodes can mount, such as a ReadWriteMany claim" -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "speechfeed.metadata" $this | nindent 2 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: {{ $own.maxUnavailable }}}
  selector:
    matchLabels: {{- include "speechfeed.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "speechfeed.podMetadata" (append $this "8080") | nindent 6 }}
    spec:
      {{- include "speechfeed.pod" (list $ $own .Values.podSecurityContext) | nindent 6 }}
      {{- include "speechfeed.account" . | nindent 6 }}
      {{- include "speechfeed.spread" $this | nindent 6 }}
      containers:
        - {{- include "speechfeed.daemon" $this | nindent 10 }}
          args:
            - {{ printf "--allow=%s" (include "speechfeed.data.allow" .) | quote }}
            - --disk-cache=/var/cache/speechfeed-disk
            - --disk-cache-size={{ int $own.cache.sizeGB }}GB
            {{- with .Values.python }}
            - {{ printf "--python=%s" . | quote }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          {{- include "speechfeed.data.envFrom" . | nindent 10 }}
          env:
            {{- /* Without it a worker would offer all the cores of its node. */}}
            - name: GOMAXPROCS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu, divisor: "1"}
            {{- if $shared }}
            - {name: SPEECHFEED_CACHE, value: /var/cache/speechfeed}
            {{- end }}
            {{- include "speechfeed.daemon.env" . | nindent 12 }}
            {{- with $own.env }}{{ toYaml . | nindent 12 }}{{ end }}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/speechfeed-disk}
            {{- if $shared }}
            - {name: shared-cache, mountPath: /var/cache/speechfeed, readOnly: true}
            {{- end }}
            {{- include "speechfeed.daemon.mounts" . | nindent 12 }}
            {{- include "speechfeed.data.mounts" . | nindent 12 }}
      volumes:
        - name: cache
          {{- $own.cache.volume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        {{- if $shared }}
        - name: shared-cache
          {{- toYaml .Values.coordinator.cache.volume | nindent 10 }}
        {{- end }}
        {{- include "speechfeed.daemon.volumes" . | nindent 8 }}
        {{- include "speechfeed.data.volumes" . | nindent 8 }}
---
{{ include "speechfeed.budget" (append $this $own.maxUnavailable) }}
{{- with $own.autoscaling }}
{{- if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}{{ fail "worker.autoscaling.minReplicas is above maxReplicas" }}{{ end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "speechfeed.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "speechfeed.name" $ }}-worker}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .targetCPUPercent }}}
  behavior:
    scaleDown: {stabilizationWindowSeconds: {{ .scaleDownAfterSeconds }}}
{{- end }}
{{- end }}
