{{- if or .Values.data.example (not (hasPrefix "/example/" .Values.test.job)) -}}
apiVersion: v1
kind: Pod
metadata:
  {{- include "speechfeed.metadata" (list $ "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  {{- /* It goes where consumers go. */}}
  {{- include "speechfeed.pod" (list $ .Values.consumer (include "speechfeed.socketSecurity" . | fromYaml)) | nindent 2 }}
  {{- include "speechfeed.account" . | nindent 2 }}
  containers:
    - name: check-epoch
      image: {{ quote .Values.image }}
      imagePullPolicy: {{ .Values.imagePullPolicy }}
      command: [check-epoch, {{ quote .Values.test.job }}]
      securityContext: {{- include "speechfeed.confined" . | nindent 8 }}
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {memory: 1Gi}
      {{- include "speechfeed.data.envFrom" . | nindent 6 }}
      env:
        - {name: SPEECHFEED_SOCKET, value: /run/speechfeed/consumer.sock}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: socket, mountPath: /run/speechfeed, readOnly: true}
        {{- include "speechfeed.data.mounts" . | nindent 8 }}
  volumes:
    - {name: tmp, emptyDir: {}}
    - {name: socket, hostPath: {path: {{ quote .Values.consumer.socket.hostPath }}, type: Directory}}
    {{- include "speechfeed.data.volumes" . | nindent 4 }}
{{- end }}
