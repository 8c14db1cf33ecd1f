# Prometheus alert rules for a bridge that runs with --metrics. docs/observing.md describes the series.
groups:
  - name: mcp-bridge
    rules:
      - alert: McpServerDown
        expr: mcp_bridge_server_state{state="failed"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The MCP server {{ $labels.server }} is down"
      - alert: McpServerRestarting
        expr: increase(mcp_bridge_server_restarts_total[15m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "The MCP server {{ $labels.server }} keeps restarting"
      - alert: McpCallsFailing
        expr: >
          sum by (instance, server) (rate(mcp_bridge_requests_total{method="tools/call", outcome="error"}[5m]))
          / sum by (instance, server) (rate(mcp_bridge_requests_total{method="tools/call"}[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over a tenth of the calls to {{ $labels.server }} fail"
      - alert: McpAuditFailing
        # The series is missing until the first such refusal.
        expr: >
          increase(mcp_bridge_refusals_total{guard="audit"}[5m]) > 0
          or (mcp_bridge_refusals_total{guard="audit"} unless mcp_bridge_refusals_total{guard="audit"} offset 5m)
        labels: { severity: critical }
        annotations:
          summary: Calls are refused, because the audit cannot be written
