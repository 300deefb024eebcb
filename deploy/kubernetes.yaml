# Needs PostgreSQL, the images tutortrace:cpu and tutortrace:train, and a secret:
#   kubectl create secret generic tutortrace --from-literal=TUTORTRACE_DATABASE_URL=postgresql://...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tutortrace
spec:
  replicas: 3
  selector:
    matchLabels: {app: tutortrace}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: tutortrace}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: api
          image: tutortrace:cpu
          envFrom:
            - secretRef: {name: tutortrace}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:  # so that the Service stops sending requests before the drain begins
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 400Mi}
            limits: {memory: 4Gi}  # a worker, and two uploads at their own limit
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: tutortrace
spec:
  selector: {app: tutortrace}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tutortrace
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tutortrace}
---
# The refresh's checkpoints and its copy of the answers, from which a run that was killed resumes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tutortrace-refresh
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: tutortrace-refresh
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 82800  # or a run that hangs would hold back every later one
      template:
        spec:
          restartPolicy: OnFailure
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
          containers:
            - name: train
              image: tutortrace:train
              # This replaces the image's entrypoint, so it copies the compiled kernels as that does.
              # Exit code 3 is a model that was trained and rightly not promoted.
              command:
                - sh
                - -c
                - |
                  cp -r /opt/tutortrace/kernels /tmp
                  tutortrace train --from promoted --promote || [ $? = 3 ] && tutortrace models prune
              env:
                - {name: OMP_NUM_THREADS, value: "2"}
              envFrom:
                - secretRef: {name: tutortrace}
              resources:
                requests: {cpu: "2", memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: tutortrace-refresh}
