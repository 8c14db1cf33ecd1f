//! Seeded runs of many clients against unreliable servers. Whatever happens, each request gets
//! exactly one answer, no call runs twice, nothing crosses between clients or callers, no call gets past
//! an interceptor, every pause ends, and all is freed.

mod children;
mod client;
mod connections;
mod env;
mod grants;
mod remote;
mod server;

use children::Children;
use client::{Client, Stats};
use connections::Transport;
use env::{BackEnd, Env};
use grants::{Grants, replaying, with_faults, with_interceptors};
use remote::{Dialect, Remote};
use serde_json::{Value, json};
use server::History;

use crate::support::{Host, Random, seconds, seeds};

const ACTIONS: usize = 1200;
/// What a core holds with no client: its stages, their empty queues, and a handshake's findings.
const IDLE_BLOCKS: i64 = 80;
/// What one chain of interceptors adds to that.
const CHAIN_BLOCKS: i64 = 40;

struct Simulation {
    env: Env,
    back: Box<dyn BackEnd>,
    grants: Grants,
    /// The transports and eras that a new client chooses from.
    kinds: &'static [(Transport, bool)],
    clients: Vec<Client>,
    past_stats: Vec<Stats>,
}

const EVERY_KIND: &[(Transport, bool)] = &[
    (Transport::Streamable, false),
    (Transport::Streamable, false),
    (Transport::Streamable, true),
    (Transport::OldSse, false),
];
const SESSIONLESS: &[(Transport, bool)] = &[(Transport::Streamable, false), (Transport::Streamable, true)];
const LEGACY_PIPE: &[(Transport, bool)] = &[(Transport::Stdio, false)];
const MODERN_PIPE: &[(Transport, bool)] = &[(Transport::Stdio, true)];

macro_rules! simulations {
    ($($name:ident: $kinds:expr, $back:expr, $options:tt;)*) => {$(
        #[test]
        fn $name() {
            simulate($kinds, || Box::new($back), json!($options));
        }
    )*};
}

simulations! {
    serve_shares_a_legacy_child: EVERY_KIND, children(false, true), {"front": "http", "back": "process"};
    serve_shares_a_modern_child: EVERY_KIND, children(true, true), {"front": "http", "back": "process"};
    serve_with_a_time_out: EVERY_KIND, children(false, true), {"front": "http", "back": "process", "timeout": 4};
    serve_isolated: EVERY_KIND, children(false, true), {"front": "http", "back": "process", "isolate": "session"};
    serve_stateless_legacy: SESSIONLESS, children(false, true), {"front": "http", "back": "process", "stateless": true};
    serve_stateless_modern: SESSIONLESS, children(true, true), {"front": "http", "back": "process", "stateless": true};
    translate_for_a_legacy_client: LEGACY_PIPE, children(true, false), {"back": "process"};
    translate_for_a_modern_client: MODERN_PIPE, children(false, false), {"back": "process"};
    connect_legacy_to_legacy: LEGACY_PIPE, remote(Dialect::Streamable), {};
    connect_legacy_to_old_sse: LEGACY_PIPE, remote(Dialect::OldSse), {};
    connect_legacy_to_modern: LEGACY_PIPE, remote(Dialect::Modern), {};
    connect_modern_to_legacy: MODERN_PIPE, remote(Dialect::Streamable), {};
    connect_modern_to_modern: MODERN_PIPE, remote(Dialect::Modern), {};
    connect_a_port_to_legacy: EVERY_KIND, remote(Dialect::Streamable), {"front": "http"};
    connect_a_port_to_modern: EVERY_KIND, remote(Dialect::Modern), {"front": "http"};
}

simulations! {
    intercept_a_shared_legacy_child: EVERY_KIND, children(false, true), (with_interceptors(serving()));
    intercept_a_shared_modern_child: EVERY_KIND, children(true, true), (with_interceptors(serving()));
    intercept_a_pipe: LEGACY_PIPE, remote(Dialect::Streamable), (with_interceptors(json!({})));
    intercept_a_port: EVERY_KIND, remote(Dialect::Modern), (with_interceptors(json!({"front": "http"})));
    inject_faults: EVERY_KIND, children(false, false), (with_faults(serving()));
    replay_for_a_legacy_client: LEGACY_PIPE, children(false, false), (replaying());
}

fn serving() -> Value {
    json!({"front": "http", "back": "process"})
}

fn children(is_modern: bool, may_crash: bool) -> Children {
    Children { is_modern, may_crash, ..Children::default() }
}

fn remote(dialect: Dialect) -> Remote {
    Remote { dialect, ..Remote::default() }
}

fn simulate(kinds: &'static [(Transport, bool)], back: impl Fn() -> Box<dyn BackEnd>, config: Value) {
    let (mut past_stats, mut delayed_reads) = (Vec::new(), 0);
    for seed in seeds() {
        eprintln!("seed {seed}");
        let mut host = Host::seeded(&config, seed as u8);
        host.late_reads = seed as usize % 3;
        let env = Env { host, random: Random(seed), history: History::new(&config), has_faults: true };
        let (grants, clients) = Default::default();
        let mut simulation = Simulation { env, back: back(), grants, kinds, clients, past_stats: Vec::new() };
        (0..ACTIONS).for_each(|_| simulation.act());
        simulation.recover();
        delayed_reads += simulation.env.host.delayed_reads;
        past_stats.extend(simulation.finish(&config));
    }
    // A bridge that failed every call would break no rule.
    let total = |count: fn(&Stats) -> usize| past_stats.iter().map(count).sum::<usize>();
    assert!(total(|stats| stats.results) >= 20 && total(|stats| stats.server_requests) >= 5);
    // Nor would a run that met no pause and no interceptor.
    assert!(delayed_reads >= 5 || config["front"] == "http" || config["back"] == "none");
    assert!(total(|stats| stats.mocked) >= 5 || !History::new(&config).is_intercepted);
}

impl Simulation {
    fn act(&mut self) {
        let Self { env, back, grants, kinds, clients, past_stats } = self;
        let (transport, is_modern) = env.random.pick(kinds);
        if clients.len() < if transport == Transport::Stdio { 1 } else { 5 } {
            let name = format!("client-{}", clients.len() + past_stats.len());
            return clients.push(Client::new(env, name, transport, is_modern));
        }
        let someone = env.random.below(clients.len());
        match env.random.below(200) {
            0 | 1 => back.inject_fault(env),
            2 | 3 if transport != Transport::Stdio => past_stats.push(clients.remove(someone).leave(env)),
            // A stall. It is shorter than `--cancel-grace`, past which a call is taken to have stopped.
            4 => {
                self.flush();
                self.work();
                self.clients[someone].act(&mut self.env);
                self.env.host.advance(seconds(3.0));
            }
            5 if env.random.one_in(3) => {
                clients.iter_mut().for_each(|client| client.connections.reconnect(&mut env.host));
                (0..35).for_each(|_| self.pass(2.0));
            }
            6..9 => back.servers().into_iter().for_each(|server| server.update(&clients[someone].name)),
            9..30 => self.pass(0.15),
            30 => grants.inject_fault(env),
            31..34 => _ = back.congest(env),
            34 if transport == Transport::Stdio && env.random.one_in(6) && back.congest(env) => {
                clients[someone].flood(env);
            }
            34..37 => clients[someone].connections.try_as_another_caller(&mut env.host),
            37..60 => {
                back.deliver_some(env);
                grants.deliver_some(env);
            }
            60..110 => {
                back.deliver_some(env);
                grants.deliver_some(env);
                self.work();
            }
            _ => clients[someone].act(env),
        }
    }

    fn work(&mut self) -> bool {
        let Env { history, random, .. } = &mut self.env;
        self.back.servers().into_iter().map(|server| server.work(history, random)).filter(|did| *did).count() > 0
    }

    fn flush(&mut self) {
        self.back.flush(&mut self.env);
        while self.grants.flush(&mut self.env) {
            self.back.flush(&mut self.env);
        }
    }

    fn pass(&mut self, time: f64) {
        self.flush();
        self.env.host.advance(seconds(time));
        self.flush();
    }

    fn finish_work(&mut self, time: f64) {
        while self.work() {}
        self.pass(time);
        self.clients.iter_mut().for_each(|client| client.catch_up(&mut self.env));
    }

    /// With nothing more going wrong, every answer comes, and every subscription holds.
    fn recover(&mut self) {
        self.env.has_faults = false;
        (0..30).for_each(|_| self.finish_work(1.0));
        // A server request that was lost with its connection takes `--park-timeout` to fail.
        (0..60).for_each(|_| self.finish_work(30.0));
        assert_eq!(self.env.host.paused(), [0; 0], "a pause was never resumed");
        for client in &self.clients {
            assert_eq!(client.awaited(), [&Value::Null; 0], "{} got no answer", client.name);
            let is_subscribed = self.back.servers().iter().any(|server| server.is_subscribed_to(&client.name));
            assert!(is_subscribed || !client.is_subscribed, "the subscription of {} was lost", client.name);
        }
    }

    fn finish(mut self, config: &Value) -> Vec<Stats> {
        self.past_stats.extend(self.clients.drain(..).map(|client| client.leave(&mut self.env)));
        (0..60).for_each(|_| self.finish_work(100.0));
        let History { runs, cancelled, .. } = &self.env.history;
        for tag in self.past_stats.iter().flat_map(|stats| &stats.unrun) {
            assert!(!runs.contains(&(tag.clone(), false)), "{tag} ran, and its client was told otherwise");
        }
        if config["back"] == "process" && config["timeout"].is_null() {
            for tag in cancelled {
                assert!(self.past_stats.iter().any(|stats| stats.given_up.contains(tag)), "another cancelled {tag}");
            }
        }
        // Shutting down frees everything, so half of the runs count heap blocks instead.
        if config["front"] == "http" && self.env.random.one_in(2) {
            let blocks = self.env.host.heap_blocks();
            let allowed = IDLE_BLOCKS + if self.env.history.is_intercepted { CHAIN_BLOCKS } else { 0 };
            assert!(blocks <= allowed, "{blocks} heap blocks are held for no client");
        } else {
            self.env.host.shut_down();
        }
        self.past_stats
    }
}
