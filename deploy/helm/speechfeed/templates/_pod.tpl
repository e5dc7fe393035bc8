{{/* What the spec of every pod holds. Takes (list $ its values, its security context). */}}
{{- define "speechfeed.pod" -}}
{{- $ := first . -}}
automountServiceAccountToken: false
{{- /* Service links would set variables such as SPEECHFEED_NATS_PORT. */}}
enableServiceLinks: false
securityContext: {{- merge (deepCopy (last .)) (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) | toYaml | nindent 2 }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with pick (index . 1) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "speechfeed.account" -}}
serviceAccountName: {{ .Values.serviceAccount.name | default (printf "%s-pool" (include "speechfeed.name" .)) | quote }}
{{- end -}}

{{- define "speechfeed.confined" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{/* A pod's metadata. Takes (list $ component, metrics port). */}}
{{- define "speechfeed.podMetadata" -}}
{{- $ := first . -}}
{{- /* Without the chart's version, which would restart etcd and NATS at each upgrade. */ -}}
labels: {{- include "speechfeed.selector" (initial .) | nindent 2 }}
{{- $scrape := dict -}}
{{- with last . }}{{ $scrape = dict "prometheus.io/scrape" "true" "prometheus.io/port" . }}{{ end }}
annotations: {{- merge (dict) ((index $.Values (index . 1)).podAnnotations | default dict) $scrape | toYaml | nindent 2 }}
{{- end -}}

{{/* Takes (list $ component). */}}
{{- define "speechfeed.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "speechfeed.selector" . | nindent 8 }}
{{- end -}}

{{/* Takes (list path of life, path of readiness). The start may wait two minutes for each server. */}}
{{- define "speechfeed.probes" -}}
startupProbe:
  httpGet: {path: {{ first . }}, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: {{ first . }}, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: {{ last . }}, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end -}}

{{/* Takes (list $ component, maxUnavailable). */}}
{{- define "speechfeed.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "speechfeed.metadata" (initial .) | nindent 2 }}
spec:
  maxUnavailable: {{ last . }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "speechfeed.selector" (initial .) | nindent 6 }}
{{- end -}}

{{/* Takes (list variable, Secret, key). */}}
{{- define "speechfeed.secretVariable" -}}
- name: {{ first . }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ last . }}}
{{- end -}}
