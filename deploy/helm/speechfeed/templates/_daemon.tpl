{{/* What the three daemons' containers share. Takes (list $ role). */}}
{{- define "speechfeed.daemon" -}}
{{- $ := first . -}}
name: {{ last . }}
image: {{ quote $.Values.image }}
imagePullPolicy: {{ $.Values.imagePullPolicy }}
command: [{{ last . }}]
securityContext: {{- include "speechfeed.confined" . | nindent 2 }}
resources: {{- (index $.Values (last .)).resources | toYaml | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "speechfeed.probes" (list "/healthz" "/readyz") }}
{{- end -}}

{{- define "speechfeed.daemon.env" -}}
- {name: SPEECHFEED_HTTP, value: ":8080"}
- {name: SPEECHFEED_LOG_LEVEL, value: {{ quote .Values.logLevel }}}
- {name: SPEECHFEED_POOL, value: {{ quote .Values.pool }}}
- {name: SPEECHFEED_CONNECT_TIMEOUT, value: 2m}
- {name: SPEECHFEED_ETCD, value: {{ include "speechfeed.etcd.urls" . | quote }}}
- {name: SPEECHFEED_NATS, value: {{ include "speechfeed.nats.urls" . | quote }}}
{{- range $server, $secret := dict "etcd" (include "speechfeed.etcd.tlsSecret" .) "nats" (include "speechfeed.nats.tlsSecret" .) }}
{{- if $secret }}
- {name: SPEECHFEED_{{ upper $server }}_CA, value: /etc/speechfeed/{{ $server }}-tls/ca.crt}
{{- if (index $.Values $server).clientCert }}
- {name: SPEECHFEED_{{ upper $server }}_CERT, value: /etc/speechfeed/{{ $server }}-tls/tls.crt}
- {name: SPEECHFEED_{{ upper $server }}_KEY, value: /etc/speechfeed/{{ $server }}-tls/tls.key}
{{- end }}
{{- end }}
{{- end }}
{{- with .Values.etcd.authSecret }}
{{ include "speechfeed.secretVariable" (list "SPEECHFEED_ETCD_USER" . "username") }}
{{ include "speechfeed.secretVariable" (list "SPEECHFEED_ETCD_PASSWORD" . "password") }}
{{- end }}
{{- with include "speechfeed.nats.authSecret" . }}
{{- if eq $.Values.nats.auth "password" }}
{{ include "speechfeed.secretVariable" (list "SPEECHFEED_NATS_USER" . "username") }}
{{ include "speechfeed.secretVariable" (list "SPEECHFEED_NATS_PASSWORD" . "password") }}
{{- else if eq $.Values.nats.auth "token" }}
{{ include "speechfeed.secretVariable" (list "SPEECHFEED_NATS_TOKEN" . "token") }}
{{- else }}
- {name: SPEECHFEED_NATS_CREDS, value: /etc/speechfeed/nats-auth/nats.creds}
{{- end }}
{{- end }}
{{- end -}}

{{/* The Secrets that daemons read as files, by the names of their volumes. */}}
{{- define "speechfeed.daemon.secrets" -}}
{{- with include "speechfeed.etcd.tlsSecret" . }}
etcd-tls: {{ quote . }}
{{- end }}
{{- with include "speechfeed.nats.tlsSecret" . }}
nats-tls: {{ quote . }}
{{- end }}
{{- if eq .Values.nats.auth "creds" }}
nats-auth: {{ quote .Values.nats.authSecret }}
{{- end }}
{{- end -}}

{{- define "speechfeed.daemon.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- range $name, $_ := include "speechfeed.daemon.secrets" . | fromYaml }}
- {name: {{ $name }}, mountPath: /etc/speechfeed/{{ $name }}, readOnly: true}
{{- end }}
{{- end -}}

{{- define "speechfeed.daemon.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- range $name, $secret := include "speechfeed.daemon.secrets" . | fromYaml }}
- {name: {{ $name }}, secret: {secretName: {{ quote $secret }}}}
{{- end }}
{{- end -}}

{{/* The security context of a pod that is in the socket's group. */}}
{{- define "speechfeed.socketSecurity" -}}
{{- $groups := append (.Values.podSecurityContext.supplementalGroups | default list) .Values.consumer.socket.group -}}
{{- set (deepCopy .Values.podSecurityContext) "supplementalGroups" (uniq $groups) | toYaml -}}
{{- end -}}
