# For `promtool test rules`.
rule_files: [../../examples/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'mcp_bridge_server_state{server="git",state="failed"}', values: 0 1x20 }
      - { series: 'mcp_bridge_server_restarts_total{server="git"}', values: 0+1x20 }
      - { series: 'mcp_bridge_requests_total{server="git",method="tools/call",outcome="error"}', values: 0+2x20 }
      - { series: 'mcp_bridge_requests_total{server="git",method="tools/call",outcome="ok"}', values: 0+8x20 }
      - { series: 'mcp_bridge_requests_total{server="files",method="tools/call",outcome="tool_error"}', values: 0+8x20 }
      - { series: 'mcp_bridge_refusals_total{guard="audit"}', values: _ _ 1x20 }
    alert_rule_test:
      - { eval_time: 2m, alertname: McpServerDown, exp_alerts: [] }
      - eval_time: 4m
        alertname: McpServerDown
        exp_alerts: [{ exp_labels: { severity: critical, server: git, state: failed }, exp_annotations: { summary: The MCP server git is down } }]
      - eval_time: 15m
        alertname: McpServerRestarting
        exp_alerts: [{ exp_labels: { severity: warning, server: git }, exp_annotations: { summary: The MCP server git keeps restarting } }]
      - eval_time: 15m
        alertname: McpCallsFailing
        exp_alerts: [{ exp_labels: { severity: warning, server: git }, exp_annotations: { summary: Over a tenth of the calls to git fail } }]
      - eval_time: 3m
        alertname: McpAuditFailing
        exp_alerts: [{ exp_labels: { severity: critical, guard: audit }, exp_annotations: { summary: "Calls are refused, because the audit cannot be written" } }]
      - { eval_time: 15m, alertname: McpAuditFailing, exp_alerts: [] }
