//! Requests as OpenTelemetry's semantic conventions for MCP describe them.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Histogram, HistogramDataPoint, Metric, ResourceMetrics, ScopeMetrics, metric,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status, span, status};
use serde_json::Value;

use crate::os::clock::now_ms;
use crate::telemetry::activity::counters::{BOUNDS, Counters};
use crate::telemetry::activity::report::{Outcome, Request};

/// These say that the client asked for something wrong, which is no error of the server's.
const CLIENT_FAULTS: [i64; 5] = [-32700, -32600, -32601, -32602, -32002];

pub(super) struct Conventions {
    resource: Resource,
    transport: &'static str,
    /// In nanoseconds since the Unix epoch.
    started: u64,
}

/// As little as a call must copy. The exporter's thread makes the rest.
pub(super) struct EndedSpan {
    trace: [u8; 16],
    own: [u8; 8],
    parent: Option<[u8; 8]>,
    /// In microseconds.
    times: [u64; 2],
    method: String,
    subject: Option<String>,
    is_listed: bool,
    server: Option<String>,
    caller: Option<String>,
    id: Option<Value>,
    outcome: Outcome,
    code: Option<i64>,
}

impl EndedSpan {
    /// None unless it is sampled.
    pub(super) fn new(request: &Request, server: Option<&str>, caller: Option<&str>, is_listed: bool) -> Option<Self> {
        let span_of = |traceparent: &str| const_hex::decode_to_array(traceparent.get(36..52)?).ok();
        let own = request.span.filter(|span| {
            span.get(53..).and_then(|flags| u8::from_str_radix(flags, 16).ok()).is_some_and(|flags| flags & 1 == 1)
        })?;
        Some(Self {
            trace: const_hex::decode_to_array(request.trace_id()?).ok()?,
            own: span_of(own)?,
            parent: request.parent.and_then(span_of),
            times: [request.start, request.start.saturating_add(request.micros)],
            method: request.own_method().into(),
            subject: request.shown_subject().map(Into::into),
            is_listed: is_listed || request.outcome == Outcome::Ok,
            server: server.map(Into::into),
            caller: caller.map(Into::into),
            id: request.id.clone(),
            outcome: request.outcome,
            code: request.code,
        })
    }
}

impl Conventions {
    pub(super) fn new(resource: &[(String, String)], is_stdio: bool) -> Self {
        let attributes = resource.iter().map(|(name, value)| attribute(name, value.clone())).collect();
        Self {
            resource: Resource { attributes, ..Resource::default() },
            transport: if is_stdio { "pipe" } else { "tcp" },
            started: now_ms() * 1_000_000,
        }
    }

    pub(super) fn traces(&self, spans: &[EndedSpan]) -> ExportTraceServiceRequest {
        let scope_spans = vec![ScopeSpans {
            scope: scope(),
            spans: spans.iter().map(|it| self.span(it)).collect(),
            ..ScopeSpans::default()
        }];
        ExportTraceServiceRequest {
            resource_spans: vec![ResourceSpans {
                resource: Some(self.resource.clone()),
                scope_spans,
                ..ResourceSpans::default()
            }],
        }
    }

    pub(super) fn metrics(&self, counters: &Counters) -> ExportMetricsServiceRequest {
        // Outcomes that the conventions do not tell apart share a point.
        let mut points = BTreeMap::<_, HistogramDataPoint>::new();
        for (server, name, series) in counters.all() {
            let [server, name] = [server, name].map(|text| Some(text).filter(|text| !text.is_empty()));
            let key = (server, name, &series.method, error_type(series.outcome, series.code), series.code);
            let point = points.entry(key).or_insert_with(|| HistogramDataPoint {
                attributes: self.attributes(&series.method, name, server, series.outcome, series.code),
                start_time_unix_nano: self.started,
                time_unix_nano: now_ms() * 1_000_000,
                bucket_counts: vec![0; series.buckets.len()],
                explicit_bounds: BOUNDS.into(),
                ..HistogramDataPoint::default()
            });
            (point.count, point.sum) =
                (point.count + series.count(), Some(point.sum.unwrap_or_default() + series.seconds));
            point.bucket_counts.iter_mut().zip(series.buckets).for_each(|(sum, count)| *sum += count);
        }
        let histogram = Histogram {
            data_points: points.into_values().collect(),
            aggregation_temporality: AggregationTemporality::Cumulative.into(),
        };
        let (name, unit) = ("mcp.server.operation.duration".into(), "s".into());
        let metrics = vec![Metric { name, unit, data: Some(metric::Data::Histogram(histogram)), ..Metric::default() }];
        let scope_metrics = vec![ScopeMetrics { scope: scope(), metrics, ..ScopeMetrics::default() }];
        let resource = Some(self.resource.clone());
        ExportMetricsServiceRequest {
            resource_metrics: vec![ResourceMetrics { resource, scope_metrics, ..ResourceMetrics::default() }],
        }
    }

    fn span(&self, ended: &EndedSpan) -> Span {
        let EndedSpan { method, subject, outcome, code, .. } = ended;
        let named = subject.as_deref().filter(|_| matches!(&**method, "tools/call" | "prompts/get"));
        let mut attributes = self.attributes(method, named, ended.server.as_deref(), *outcome, *code);
        let id = ended.id.as_ref().map(|id| id.as_str().map_or_else(|| id.to_string(), Into::into));
        let uri = subject.clone().filter(|_| method.starts_with("resources/"));
        let more = [("jsonrpc.request.id", id), ("mcp.resource.uri", uri), ("enduser.id", ended.caller.clone())];
        attributes.extend(more.into_iter().filter_map(|(name, value)| Some(attribute(name, value?))));
        let [start_time_unix_nano, end_time_unix_nano] = ended.times.map(|time| time.saturating_mul(1000));
        Span {
            trace_id: ended.trace.into(),
            span_id: ended.own.into(),
            parent_span_id: ended.parent.map(Into::into).unwrap_or_default(),
            // A name that the client has made up would make a new kind of span each time.
            name: named.filter(|_| ended.is_listed).map_or_else(|| method.clone(), |name| format!("{method} {name}")),
            kind: span::SpanKind::Server.into(),
            start_time_unix_nano,
            end_time_unix_nano,
            attributes,
            status: error_type(*outcome, *code)
                .map(|_| Status { code: status::StatusCode::Error.into(), ..Status::default() }),
            ..Span::default()
        }
    }

    fn attributes(
        &self,
        method: &str,
        name: Option<&str>,
        server: Option<&str>,
        outcome: Outcome,
        code: Option<i64>,
    ) -> Vec<KeyValue> {
        let (is_tool, name) = (method == "tools/call", name.map(String::from));
        let all = [
            ("mcp.method.name", Some(method.into())),
            (if is_tool { "gen_ai.tool.name" } else { "gen_ai.prompt.name" }, name),
            ("gen_ai.operation.name", is_tool.then(|| "execute_tool".into())),
            ("error.type", error_type(outcome, code)),
            ("rpc.status_code", code.map(|code| code.to_string())),
            ("network.transport", Some(self.transport.into())),
            ("mcp_bridge.server", server.map(Into::into)),
        ];
        all.into_iter().filter_map(|(name, value)| Some(attribute(name, value?))).collect()
    }
}

fn error_type(outcome: Outcome, code: Option<i64>) -> Option<String> {
    let of_code = code.filter(|code| !CLIENT_FAULTS.contains(code)).map(|code| code.to_string());
    (outcome == Outcome::ToolError).then(|| "tool_error".into()).or(of_code)
}

fn attribute(name: &str, value: String) -> KeyValue {
    KeyValue {
        key: name.into(),
        value: Some(AnyValue { value: Some(any_value::Value::StringValue(value)) }),
        ..KeyValue::default()
    }
}

fn scope() -> Option<InstrumentationScope> {
    Some(InstrumentationScope {
        name: "mcp-bridge".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..InstrumentationScope::default()
    })
}
