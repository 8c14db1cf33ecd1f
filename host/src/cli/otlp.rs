//! OpenTelemetry's standard variables. They may be meant for a server too, so a wrong one never stops the start.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::variables::variable;
use crate::config::observing::{Otlp, OtlpSignal};
use crate::net::urls::web_url;

pub(super) fn from_environment(warnings: &mut Vec<String>) -> Option<Otlp> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|it| it.trim().eq_ignore_ascii_case("true")) {
        return None;
    }
    let mut read = |name: &str, interval| {
        signal(name, interval).unwrap_or_else(|reason| {
            warnings.push(format!("{} are not exported: {reason}", name.to_lowercase()));
            None
        })
    };
    let traces = read("TRACES", milliseconds(variable("OTEL_BSP_SCHEDULE_DELAY"), 5_000));
    let metrics = read("METRICS", milliseconds(variable("OTEL_METRIC_EXPORT_INTERVAL"), 60_000));
    let mut resource = pairs(variable("OTEL_RESOURCE_ATTRIBUTES"));
    let named = resource.extract_if(.., |(name, _)| name == "service.name").next().map(|(_, value)| value);
    resource.push(("service.name".into(), variable("OTEL_SERVICE_NAME").or(named).unwrap_or("mcp-bridge".into())));
    let sample_rate = match variable("OTEL_TRACES_SAMPLER")
        .unwrap_or_default()
        .trim()
        .to_lowercase()
        .trim_start_matches("parentbased_")
    {
        "always_off" => 0.0,
        "traceidratio" => {
            variable("OTEL_TRACES_SAMPLER_ARG").and_then(|it| super::units::share(&it).ok()).unwrap_or(1.0)
        }
        _ => 1.0,
    };
    (traces.is_some() || metrics.is_some()).then_some(Otlp { traces, metrics, resource, sample_rate })
}

fn signal(name: &str, interval: Duration) -> Result<Option<OtlpSignal>, String> {
    let [own, general] = [format!("OTEL_EXPORTER_OTLP_{name}_"), "OTEL_EXPORTER_OTLP_".into()]
        .map(|start| move |key: &str| variable(&(start.clone() + key)));
    let either = |key| own(key).or_else(|| general(key));
    let below = |base: String| format!("{}/v1/{}", base.trim().trim_end_matches('/'), name.to_lowercase());
    let is_chosen = variable(&format!("OTEL_{name}_EXPORTER"))
        .is_none_or(|list| list.split(',').any(|it| it.trim().eq_ignore_ascii_case("otlp")));
    let Some(url) = own("ENDPOINT").or_else(|| general("ENDPOINT").map(below)).filter(|_| is_chosen) else {
        return Ok(None);
    };
    let is_json = match either("PROTOCOL").map(|it| it.trim().to_lowercase()).as_deref() {
        None | Some("http/protobuf") => false,
        Some("http/json") => true,
        Some(_) => return Err("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json".into()),
    };
    let header =
        |(name, value): (String, String)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?));
    let has_pairs = either("HEADERS").unwrap_or_default().split(',').all(|it| it.contains('=') || it.trim().is_empty());
    let headers = pairs(either("HEADERS")).into_iter().map(header).collect::<Option<HeaderMap>>().filter(|_| has_pairs);
    Ok(Some(OtlpSignal {
        url: web_url(url.trim()).ok_or("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL such as http://localhost:4318")?,
        headers: headers.ok_or("OTEL_EXPORTER_OTLP_HEADERS must be valid headers, as in name=value,name=value")?,
        is_json,
        ca_file: either("CERTIFICATE").map(Into::into),
        timeout: milliseconds(either("TIMEOUT"), 10_000),
        interval,
    }))
}

fn milliseconds(text: Option<String>, default: u64) -> Duration {
    Duration::from_millis(text.and_then(|text| text.trim().parse().ok()).filter(|time| *time > 0).unwrap_or(default))
}

/// Of `name=value,name=value`, with the values percent-encoded.
fn pairs(list: Option<String>) -> Vec<(String, String)> {
    let pair =
        |(name, value): (&str, &str)| (name.trim().into(), percent_decode_str(value.trim()).decode_utf8_lossy().into());
    list.unwrap_or_default().split(',').filter_map(|item| item.split_once('=')).map(pair).collect()
}
