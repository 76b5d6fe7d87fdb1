# An idle pod with the settings and secrets of kubernetes.yaml, for the commands that open the stores directly:
# export, adopt, import and verify. See docs/operations.md.
apiVersion: v1
kind: Pod
metadata:
  name: shardling-maintenance
spec:
  # As process 1, sleep ignores SIGTERM.
  terminationGracePeriodSeconds: 1
  enableServiceLinks: false
  automountServiceAccountToken: false
  securityContext: { runAsNonRoot: true }
  containers:
    - name: maintenance
      image: my-entities:1
      args: [sleep, infinity]
      envFrom: [{ configMapRef: { name: shardling } }]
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
