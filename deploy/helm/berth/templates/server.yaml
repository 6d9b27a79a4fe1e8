{{- if .Values.server.enabled }}
{{- $name := .Release.Name }}
{{- $own := .Values.server }}
{{- $claims := and $own.volume.enabled (not $own.databaseSecret) }}
{{- $scheme := ternary "HTTP" "HTTPS" (and (eq (toString $own.config.insecure) "true") (not $own.tlsSecret)) }}
{{- if and (gt (int $own.replicas) 1) (not $own.databaseSecret) }}
{{- fail "server.replicas above 1 needs server.databaseSecret" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
data:
  server.yaml: |
    {{- $usual := dict "host" "0.0.0.0" "public-address" (printf "%s.%s.svc" $name .Release.Namespace) }}
    {{- merge (deepCopy $own.config) $usual | toYaml | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  type: {{ $own.serviceType }}
  selector:
    {{- include "berth.labels" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - {name: grpc, port: 50051}
    - {name: http, port: 8080}
{{- if $claims }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $own.volume.storageClass }}
  storageClassName: {{ . }}
  {{- end }}
  resources:
    requests: {storage: {{ $own.volume.size }}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  strategy: {type: Recreate}  # A standby is never ready, so a rolling update would never end.
  selector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        {{- include "berth.labels" . | nindent 8 }}
        app.kubernetes.io/component: server
      annotations:
        checksum/config: {{ toYaml $own.config | sha256sum | quote }}
    spec:
      {{- include "berth.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 1
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "berth.labels" . | nindent 20 }}
      containers:
        - name: server
          {{- include "berth.container" . | nindent 10 }}
          command: [berth, serve, --no-agent, --no-sign-in, --config=/config/server.yaml]
          {{- if $own.tlsSecret }}
          args: [--tls-cert=/tls/tls.crt, --tls-key=/tls/tls.key]
          {{- end }}
          env:
            - {name: BERTH_STATE, value: /state/berth}
            {{- with $own.databaseSecret }}
            - {name: BERTH_DATABASE, valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: url}}}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /health, port: http, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /health, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: http, scheme: {{ $scheme }}}
            periodSeconds: 1
          resources: {{- toYaml $own.resources | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: config, mountPath: /config}
            - {name: tmp, mountPath: /tmp}
            {{- if $own.tlsSecret }}
            - {name: tls, mountPath: /tls}
            {{- end }}
      volumes:
        {{- if $claims }}
        - {name: state, persistentVolumeClaim: {claimName: {{ $name }}}}
        {{- else }}
        - {name: state, emptyDir: {}}
        {{- end }}
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
        {{- with $own.tlsSecret }}
        - {name: tls, secret: {secretName: {{ . | quote }}}}
        {{- end }}
{{- end }}
