//! Counters in Prometheus's text format. The only label is the method, from a fixed list.

use std::fmt::Write;
use std::time::Duration;

use super::refusal::reply;
use crate::io::{Channel, Io};
use crate::map::Map;
use crate::wire::{Method, headers};

const BUCKETS: [(&str, u128); 8] = [
    ("0.001", 1),
    ("0.005", 5),
    ("0.025", 25),
    ("0.1", 100),
    ("0.5", 500),
    ("2.5", 2500),
    ("10", 10_000),
    ("60", 60_000),
];

#[derive(Default)]
pub(super) struct Metrics {
    /// Calls, and errors among them.
    by_method: Map<Method, [u64; 2]>,
    buckets: [u64; BUCKETS.len()],
    total_time: Duration,
}

impl Metrics {
    pub(super) fn record(&mut self, method: Method, took: Duration, is_error: bool) {
        let [calls, errors] = self.by_method.entry(method).or_default();
        *calls += 1;
        *errors += u64::from(is_error);
        self.total_time += took;
        for (count, (_, millis)) in self.buckets.iter_mut().zip(BUCKETS) {
            *count += u64::from(took.as_micros() <= millis * 1000);
        }
    }

    pub(super) fn reply(&self, io: &mut Io, channel: Channel, sessions: usize, in_flight: usize) {
        let by_method = |column: usize| {
            self.by_method
                .iter()
                .map(move |(method, counts)| format!("{{method=\"{}\"}} {}", method.name(), counts[column]))
        };
        let calls: u64 = self.by_method.values().map(|[calls, _]| calls).sum();
        let buckets = BUCKETS.iter().map(|(bound, _)| *bound).zip(self.buckets).chain([("+Inf", calls)]);
        let sum = format!("_sum {}.{:06}", self.total_time.as_secs(), self.total_time.subsec_micros());
        let latency = buckets
            .map(|(bound, count)| format!("_bucket{{le=\"{bound}\"}} {count}"))
            .chain([sum, format!("_count {calls}")]);
        let families: [(&str, &str, &str, Vec<String>); 6] = [
            ("calls_total", "counter", "Requests that have ended.", by_method(0).collect()),
            ("errors_total", "counter", "Requests that ended in a JSON-RPC error.", by_method(1).collect()),
            ("call_duration_seconds", "histogram", "Time from a request to its answer.", latency.collect()),
            ("sessions", "gauge", "Open sessions.", vec![format!(" {sessions}")]),
            ("calls_in_flight", "gauge", "Requests that await an answer.", vec![format!(" {in_flight}")]),
            (
                "restarts_total",
                "counter",
                "Times that a server was started or initialized again.",
                vec![format!(" {}", io.status.restarts)],
            ),
        ];
        let mut text = String::new();
        for (name, kind, help, samples) in families {
            _ = writeln!(text, "# HELP mcp_bridge_{name} {help}\n# TYPE mcp_bridge_{name} {kind}");
            samples.iter().for_each(|sample| _ = writeln!(text, "mcp_bridge_{name}{sample}"));
        }
        reply(
            io,
            channel,
            200,
            headers([("content-type", "text/plain; version=0.0.4; charset=utf-8")]),
            text.into_bytes(),
        );
    }
}
