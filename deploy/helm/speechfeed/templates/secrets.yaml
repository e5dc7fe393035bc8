{{- /* Made at the install and read back at each upgrade, so that running pods stay welcome. */ -}}
{{- $name := include "speechfeed.name" . -}}
{{- if not (or .Values.etcd.external .Values.etcd.tlsSecret) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "speechfeed.metadata" (list $ "etcd") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- with lookup "v1" "Secret" .Release.Namespace (printf "%s-etcd" $name) }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $ca := genCA (printf "%s-etcd-ca" $name) 3650 }}
  {{- /* The loopback address is for etcdctl through a port-forward. */}}
  {{- $cert := genSignedCert "speechfeed" (list "127.0.0.1") (list (printf "*.%s" (include "speechfeed.etcd.domain" .))) 3650 $ca }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $cert.Cert }}
  tls.key: {{ b64enc $cert.Key }}
  {{- end }}
{{- end }}
{{- if not (or .Values.nats.external .Values.nats.authSecret) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "speechfeed.metadata" (list $ "nats") | nindent 2 }}
type: kubernetes.io/basic-auth
data:
  {{- with lookup "v1" "Secret" .Release.Namespace (printf "%s-nats" $name) }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  username: {{ b64enc "speechfeed" }}
  password: {{ randAlphaNum 32 | b64enc }}
  {{- end }}
{{- end }}
