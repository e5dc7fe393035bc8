{{- if .Values.networkPolicy.enabled -}}
{{- $daemons := list "coordinator" "worker" "consumer" -}}
{{- /* Who may reach which port of each component. All else that comes in is dropped. */ -}}
{{- $callers := dict "coordinator" dict "worker" dict "consumer" dict -}}
{{- if .Values.consumer.direct }}{{ $_ := set $callers "consumer" (dict "nats" (list "worker")) }}{{ end -}}
{{- if not .Values.etcd.external }}{{ $_ := set $callers "etcd" (dict "client" $daemons "peer" (list "etcd")) }}{{ end -}}
{{- if not .Values.nats.external }}{{ $_ := set $callers "nats" (dict "nats" $daemons) }}{{ end -}}
{{- range $component, $ports := $callers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "speechfeed.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "speechfeed.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  {{- if or $ports $.Values.networkPolicy.metricsFrom }}
  ingress:
    {{- range $port, $from := $ports }}
    - ports: [{port: {{ $port }}}]
      from:
        {{- range $from }}
        - podSelector:
            matchLabels: {{- include "speechfeed.selector" (list $ .) | nindent 14 }}
        {{- end }}
    {{- end }}
    {{- with $.Values.networkPolicy.metricsFrom }}
    - ports: [{port: http}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
