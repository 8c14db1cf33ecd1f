//! `/metrics`, in Prometheus's text format: the sums of the cores' own series, and those by server and tool.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use mcp_bridge_gate::{Answer, Request, Rules};
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

use crate::channel::{DriverInput, Inbox};
use crate::engine::registry::Registry;
use crate::engine::status::ServerState;
use crate::telemetry::activity::{self, Activity, BOUNDS};
use crate::wasm::machine;

const CORE_TIMEOUT: Duration = Duration::from_secs(5);

pub(in crate::inbound::http) struct Metrics {
    key_digests: Vec<[u8; 32]>,
    registry: Registry,
}

impl Metrics {
    pub(super) fn new(keys: &[String], registry: Registry) -> Self {
        Self { key_digests: keys.iter().map(|key| Sha256::digest(key).into()).collect(), registry }
    }

    pub(in crate::inbound::http) fn has_keys(&self) -> bool {
        !self.key_digests.is_empty()
    }

    pub(in crate::inbound::http) fn is_opened_by(&self, request: &Request) -> bool {
        request.key_digests(&Rules::default()).any(|digest| self.key_digests.contains(&digest))
    }

    pub(in crate::inbound::http) async fn answer(&self) -> Answer {
        let inboxes = Vec::from_iter(self.registry.borrow().iter().filter_map(|instance| instance.inbox.clone()));
        let texts =
            tokio::time::timeout(CORE_TIMEOUT, futures_util::future::join_all(inboxes.iter().map(ask_core))).await;
        // A sum that lacked one would look like a counter that was reset.
        let Ok(texts) = texts else {
            return Answer::refusal(503, "a core is too busy to give its metrics", Vec::new());
        };
        let mut body = sum(texts.iter().flatten());
        if let Some(activity) = activity::get() {
            self.write_own(&mut body, activity).await;
        }
        Answer {
            status: 200,
            headers: vec![("content-type", "text/plain; version=0.0.4; charset=utf-8".into())],
            body,
            cause: None,
        }
    }

    async fn write_own(&self, out: &mut String, activity: &Activity) {
        let counters = activity.settled_counters().await;
        let (mut requests, mut durations) =
            (BTreeMap::<_, u64>::new(), BTreeMap::<_, ([u64; BOUNDS.len() + 1], f64)>::new());
        for (server, tool, series) in counters.all() {
            let labels =
                format!(r#"server="{}",method="{}",tool="{}""#, escape(server), escape(&series.method), escape(tool));
            *requests.entry(format!(r#"{{{labels},outcome="{}"}}"#, series.outcome.name())).or_default() +=
                series.count();
            let (buckets, seconds) = durations.entry(labels).or_default();
            buckets.iter_mut().zip(series.buckets).for_each(|(sum, count)| *sum += count);
            *seconds += series.seconds;
        }
        family(out, "requests_total", "counter", "Requests that have ended, by how.", requests);
        let samples = durations.iter().flat_map(|(labels, (buckets, seconds))| {
            let bounds = BOUNDS.iter().map(f64::to_string).chain(["+Inf".into()]).enumerate();
            let each = bounds.map(move |(place, bound)| {
                (format!(r#"_bucket{{{labels},le="{bound}"}}"#), buckets[..=place].iter().sum::<u64>() as f64)
            });
            each.chain([
                (format!("_sum{{{labels}}}"), *seconds),
                (format!("_count{{{labels}}}"), buckets.iter().sum::<u64>() as f64),
            ])
        });
        family(out, "request_duration_seconds", "histogram", "Time from a request to its end.", samples);
        let refusals =
            counters.refusals.iter().map(|(guard, count)| (format!(r#"{{guard="{}"}}"#, escape(guard)), count));
        family(out, "refusals_total", "counter", "Requests that a guard or a limit has refused.", refusals);

        let servers = Vec::from_iter(
            self.registry.borrow().iter().filter_map(|it| Some((it.name.clone()?, it.status.report().state))),
        );
        let states = servers.iter().flat_map(|(name, own)| {
            ServerState::ALL.map(|(state, word)| {
                (format!(r#"{{server="{}",state="{word}"}}"#, escape(name)), u8::from(state == *own))
            })
        });
        family(out, "server_state", "gauge", "1 for the state that a server is in.", states);
        let state = activity.state();
        let restarts = servers.iter().map(|(name, _)| {
            (format!(r#"{{server="{}"}}"#, escape(name)), state.servers.get(name).map_or(0, |it| it.restarts))
        });
        family(
            out,
            "server_restarts_total",
            "counter",
            "Times that a server was started or initialized again.",
            restarts,
        );
    }
}

/// None if it has gone.
async fn ask_core(inbox: &Inbox) -> Option<String> {
    let (channel, (sender, reply)) = (inbox.next_request(), oneshot::channel());
    let (mut handle, _to_core) = inbox.open(channel);
    handle.reply = Some(sender);
    let request =
        machine::Request { channel, method: "GET".into(), target: "/metrics".into(), headers: Vec::new(), caller: 0 };
    inbox.send(DriverInput::Request { request, handle, arrived: Vec::new(), is_whole: true });
    let (reply, _) = reply.await.ok()?;
    String::from_utf8(reply.body.filter(|_| reply.status == 200)?).ok()
}

/// Series by series. Each text has the same families, in the same order.
fn sum<'a>(texts: impl Iterator<Item = &'a String>) -> String {
    let mut families: Vec<(&str, Vec<(&str, f64)>)> = Vec::new();
    for text in texts {
        for (place, family) in text.split("# HELP ").skip(1).enumerate() {
            let head: usize = family.split_inclusive('\n').take(2).map(str::len).sum();
            if place == families.len() {
                families.push((&family[..head], Vec::new()));
            }
            let sums = &mut families[place].1;
            for (series, value) in family[head..].lines().filter_map(|line| line.rsplit_once(' ')) {
                let value = value.parse().unwrap_or(0.0);
                match sums.iter_mut().find(|(known, _)| *known == series) {
                    Some((_, sum)) => *sum += value,
                    None => sums.push((series, value)),
                }
            }
        }
    }
    let lines =
        |sums: &[(&str, f64)]| String::from_iter(sums.iter().map(|(series, value)| format!("{series} {value}\n")));
    families.iter().map(|(head, sums)| format!("# HELP {head}{}", lines(sums))).collect()
}

fn family(
    out: &mut String,
    name: &str,
    kind: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, impl std::fmt::Display)>,
) {
    _ = writeln!(out, "# HELP mcp_bridge_{name} {help}\n# TYPE mcp_bridge_{name} {kind}");
    samples.into_iter().for_each(|(labels, value)| _ = writeln!(out, "mcp_bridge_{name}{labels} {value}"));
}

fn escape(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}
