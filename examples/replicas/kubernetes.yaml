# Three edge replicas. CI applies this to a real API server of Kubernetes 1.34, but no pod has been run from it.
# It needs Kubernetes 1.30 or later. Set `image` to your build of packaging/Containerfile, set TARGET_URL, and run:
#
#   kubectl create secret generic mcp-bridge \
#     --from-literal=MCP_BRIDGE_SECRET="$(openssl rand -hex 32)" \
#     --from-literal=MCP_BRIDGE_API_KEY="$(openssl rand -hex 32)"
#   kubectl apply -f kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcp-bridge
spec:
  replicas: 3
  strategy:
    # An old pod stops only after its replacement is ready.
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: mcp-bridge }
  template:
    metadata:
      labels: { app: mcp-bridge }
    spec:
      # Service links would set MCP_BRIDGE_PORT, which the bridge takes for --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The preStop pause, the drain timeout, and the 6 s more that the bridge may take to exit must all fit in this.
      terminationGracePeriodSeconds: 50
      containers:
        - name: bridge
          image: mcp-bridge
          imagePullPolicy: IfNotPresent
          env:
            - { name: TARGET_URL, value: "https://example.com/mcp" }
            # How long open calls may go on after SIGTERM. Make it longer than your slowest call.
            - { name: MCP_BRIDGE_DRAIN_TIMEOUT, value: 30s }
          envFrom:
            - secretRef: { name: mcp-bridge }
          ports:
            - { name: http, containerPort: 8000 }
          readinessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 2
          lifecycle:
            # The bridge stops listening at SIGTERM. This pause lets the cluster stop routing to it first.
            preStop:
              sleep: { seconds: 10 }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
---
apiVersion: v1
kind: Service
metadata:
  name: mcp-bridge
spec:
  selector: { app: mcp-bridge }
  ports:
    - { port: 80, targetPort: http }
