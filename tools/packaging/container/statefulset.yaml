# A Paddock ensemble of three, which clients reach as paddock:2181. docs/containers.md explains it.
apiVersion: v1
kind: Service
metadata:
  name: paddock-members
spec:
  clusterIP: None
  # No member is ready until it has found the others by these names.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: paddock}
  ports:
    - {name: client, port: 2181}
    - {name: quorum, port: 2888}
    - {name: election, port: 3888}
---
apiVersion: v1
kind: Service
metadata:
  name: paddock
spec:
  selector: {app.kubernetes.io/name: paddock}
  ports:
    - {name: client, port: 2181}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: paddock
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: paddock}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: paddock
spec:
  serviceName: paddock-members
  replicas: 3
  # A new ensemble serves only once every voter is present, so no pod may wait for another.
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate}
  # A new pod has a new address. This lets the old one leave DNS caches before the next pod goes.
  minReadySeconds: 30
  selector:
    matchLabels: {app.kubernetes.io/name: paddock}
  template:
    metadata:
      labels: {app.kubernetes.io/name: paddock}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: paddock}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        # For io_uring, put seccomp.json on each node and use
        # {type: Localhost, localhostProfile: paddock/seccomp.json}.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: paddock
          image: paddock
          imagePullPolicy: IfNotPresent
          # Pod paddock-0 is member 1.
          command:
            - bash
            - -c
            - ZOO_MY_ID=$((${HOSTNAME##*-} + 1)) exec /docker-entrypoint.sh zkServer.sh start-foreground
          env:
            - name: ZOO_SERVERS
              value: >-
                server.1=paddock-0.paddock-members:2888:3888;2181
                server.2=paddock-1.paddock-members:2888:3888;2181
                server.3=paddock-2.paddock-members:2888:3888;2181
            # A pod starts before its own name resolves, or while that gives its old address.
            - {name: ZOO_CFG_EXTRA, value: quorumListenOnAllIPs=true}
            - {name: ZOO_INIT_LIMIT, value: "10"}
            - {name: ZOO_SYNC_LIMIT, value: "5"}
            - {name: ZOO_4LW_COMMANDS_WHITELIST, value: "ruok,mntr,conf"}
          ports:
            - {name: client, containerPort: 2181}
            - {name: quorum, containerPort: 2888}
            - {name: election, containerPort: 3888}
            - {name: admin, containerPort: 8080}
          # No port opens until the data is loaded.
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          # It passes without a quorum: a restart would not bring one.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # It fails until a member that lost its disk is refilled, which holds up updates and drains.
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: conf, mountPath: /conf}
            - {name: data, mountPath: /data}
            - {name: datalog, mountPath: /datalog}
      volumes:
        - {name: conf, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
    - metadata: {name: datalog}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
