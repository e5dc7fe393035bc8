{{- define "speechfeed.data.allow" -}}
{{- $allow := .Values.data.urls -}}
{{- range .Values.data.volumes }}{{ $allow = append $allow .mountPath }}{{ end -}}
{{- if .Values.data.example }}{{ $allow = append $allow "/example" }}{{ end -}}
{{- join "," $allow | required "there is no data to read: set data.volumes or data.urls" -}}
{{- end -}}

{{- define "speechfeed.data.envFrom" -}}
{{- with .Values.data.secret -}}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end -}}
{{- end -}}

{{/* Mounts of one source share a volume: a pod that names a claim twice may never start. */}}
{{- define "speechfeed.data.volumeName" -}}
data-{{ toJson .volume | sha256sum | trunc 8 }}
{{- end -}}

{{- define "speechfeed.data.mounts" -}}
{{- range .Values.data.volumes }}
- {{ merge (dict "name" (include "speechfeed.data.volumeName" .) "readOnly" true) (omit . "volume") | toJson }}
{{- end }}
{{- end -}}

{{- define "speechfeed.data.volumes" -}}
{{- $volumes := list -}}
{{- range .Values.data.volumes }}{{ $volumes = append $volumes (merge (dict "name" (include "speechfeed.data.volumeName" .)) .volume) }}{{ end -}}
{{- range uniq $volumes }}
- {{ toJson . }}
{{- end }}
{{- end -}}
