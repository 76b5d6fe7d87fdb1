# 2 routers and 3 nodes with TLS and tokens, and a PostgreSQL server for the entities.
# It needs your image, a NATS cluster for membership, reports and events, and 2 secrets: see docs/operations.md.
# The probes use HTTPS because Kubernetes' gRPC probe does not support TLS. They present no client certificate.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shardling
  labels: { tier: storage }
data:
  SHARDLING_STORE: nats://nats-0.nats,nats-1.nats,nats-2.nats?creds=/secrets/nats.creds&tls-ca=/secrets/ca.crt
  SHARDLING_STATE_STORE: postgres://shardling@shardling-postgres/shardling?sslmode=verify-full&sslrootcert=/secrets/ca.crt&password-file=/secrets/postgres-password
  # [::] accepts IPv4 and IPv6, so the pod may have either kind of address.
  SHARDLING_HTTP: "[::]:7480"
  SHARDLING_TOKENS_FILE: /secrets/tokens
  SHARDLING_TLS_CA: /secrets/ca.crt
  SHARDLING_TLS_CERT: /secrets/tls.crt
  SHARDLING_TLS_KEY: /secrets/tls.key
  # Nodes are reached by pod IP address, which is in no certificate.
  SHARDLING_TLS_SERVER_NAME: shardling
---
apiVersion: v1
kind: Service
metadata:
  name: shardling-postgres
  labels: { tier: storage }
spec:
  selector: { app: shardling-postgres }
  ports: [{ name: postgres, port: 5432 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shardling-postgres
  labels: { tier: storage }
spec:
  # A second replica would be an independent database, not a standby.
  replicas: 1
  serviceName: shardling-postgres
  selector:
    matchLabels: { app: shardling-postgres }
  template:
    metadata:
      labels: { app: shardling-postgres }
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      # 999 is the image's postgres user and group.
      securityContext: { runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: postgres
          image: postgres:18
          args:
            - postgres
            - --ssl=on
            - --ssl_cert_file=/secrets/postgres.crt
            - --ssl_key_file=/secrets/postgres.key
          ports: [{ name: postgres, containerPort: 5432 }]
          env:
            - { name: POSTGRES_USER, value: shardling }
            - { name: POSTGRES_PASSWORD_FILE, value: /secrets/postgres-password }
            - { name: POSTGRES_DB, value: shardling }
            - { name: POSTGRES_INITDB_ARGS, value: --data-checksums }
          readinessProbe:
            exec: { command: [pg_isready, --host=127.0.0.1, --username=shardling] }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext: { allowPrivilegeEscalation: false }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql }
            - { name: secrets, mountPath: /secrets, readOnly: true }
      volumes:
        # 288 is mode 0440. PostgreSQL rejects a private key that other users can read.
        - { name: secrets, secret: { secretName: shardling-postgres, defaultMode: 288 } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: shardling
spec:
  selector: { app: shardling-router }
  ports: [{ name: grpc, port: 7400 }, { name: https, port: 7480 }]
---
# Its name resolves to every ready router, so that 1 client uses all of them.
apiVersion: v1
kind: Service
metadata:
  name: shardling-routers
spec:
  clusterIP: None
  selector: { app: shardling-router }
  ports: [{ name: grpc, port: 7400 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shardling-router
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app: shardling-router }
  template:
    metadata:
      labels: { app: shardling-router }
    spec:
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: router
          image: my-entities:1
          args: [shardling, router, --listen, "[::]:7400"]
          ports: [{ name: grpc, containerPort: 7400 }, { name: https, containerPort: 7480 }]
          envFrom: [{ configMapRef: { name: shardling } }]
          env:
            - name: SHARDLING_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: SHARDLING_HOST_LABEL
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
          startupProbe:
            httpGet: { port: https, path: /livez, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { port: https, path: /livez, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { port: https, path: /readyz, scheme: HTTPS }
            timeoutSeconds: 5
          lifecycle:
            # Delays SIGTERM until the Service has stopped routing new connections to the pod.
            preStop: { exec: { command: [sleep, "5"] } }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: secrets
          projected:
            sources:
              - secret: { name: shardling }
              - secret:
                  name: shardling-postgres
                  items: [{ key: postgres-password, path: postgres-password }]
        - { name: tmp, emptyDir: {} }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shardling-router
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: shardling-router }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shardling-node
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app: shardling-node }
  template:
    metadata:
      labels: { app: shardling-node }
    spec:
      # A node drains for up to 20 s, and then waits up to 7 s for its clients to disconnect.
      terminationGracePeriodSeconds: 40
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: node
          image: my-entities:1
          args: [shardling, node, entities.ts, --listen, "[::]:7401"]
          ports: [{ name: grpc, containerPort: 7401 }, { name: https, containerPort: 7480 }]
          envFrom: [{ configMapRef: { name: shardling } }]
          env:
            - name: SHARDLING_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: SHARDLING_HOST_LABEL
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            - name: SHARDLING_ADVERTISE
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          startupProbe:
            httpGet: { port: https, path: /livez, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { port: https, path: /livez, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { port: https, path: /readyz, scheme: HTTPS }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: secrets
          projected:
            sources:
              - secret: { name: shardling }
              - secret:
                  name: shardling-postgres
                  items: [{ key: postgres-password, path: postgres-password }]
        - { name: tmp, emptyDir: {} }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shardling-node
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: shardling-node }
