//! Merging at the edge. With no host to run the members' instances, each is a core within this one, and this
//! layer joins their links in memory.

use std::collections::VecDeque;
use std::time::Duration;

use mcp_bridge_common::config::{Config, LINK_METHOD};

use super::replica;
use crate::bridge::Bridge;
use crate::front::{HttpFront, HttpSettings};
use crate::ids::TimerId;
use crate::io::{Channel, Io, Pipeline, REPORTS, Timer};
use crate::machine::{Action, Chunk, Event, Failure, FailureKind, Fetch, LogLine, Request, Response};
use crate::map::Map;
use crate::router::Router;

/// A request has one connection to the merger, and so a member has one link.
const LINK: Channel = 2;

pub(super) struct Merged {
    router: Router,
    /// A member's grant is its place here. So is the grant of its fetches, as the layer around us sees them.
    members: Vec<NestedCore>,
    /// The member, and its own number for the channel.
    fetches: Map<Channel, (usize, Channel)>,
    /// For the router, or for that member.
    events: VecDeque<(Option<usize>, Event)>,
    /// The router's, until the members have ended their sessions.
    exit_code: Option<i32>,
}

struct NestedCore {
    name: String,
    config: Config,
    /// Made when it is first needed.
    core: Option<Bridge>,
    /// The router's number for it.
    link: Option<Channel>,
    timer: Timer,
}

impl Merged {
    pub(super) fn new(io: &Io, router: Router, members: Vec<(String, Config)>) -> Self {
        let nested = |(place, (name, config))| NestedCore {
            name,
            config,
            core: None,
            link: None,
            timer: io.timer(TimerId::Member(place)),
        };
        let members = members.into_iter().enumerate().map(nested).collect();
        Self { router, members, fetches: Map::new(), events: VecDeque::new(), exit_code: None }
    }

    fn settle(&mut self, io: &mut Io) {
        while let Some((place, event)) = self.events.pop_front() {
            match place {
                Some(place) => self.step_member(io, place, vec![event]),
                None => self.step_router(io, |router, io| router.handle_event(io, event)),
            }
        }
        if let Some(code) = self.exit_code.filter(|_| self.members.iter().all(|member| member.core.is_none())) {
            io.exit(code);
        }
    }

    fn step_router(&mut self, io: &mut Io, work: impl FnOnce(&mut Router, &mut Io)) {
        for action in io.capture(|io| work(&mut self.router, io)) {
            let member_at = |channel: &Channel| self.members.iter().position(|member| member.link == Some(*channel));
            match action {
                Action::Fetch(Fetch { channel, grant, .. }) => self.open_link(io, grant as usize, channel),
                Action::Write(Chunk { channel, bytes }) if let Some(place) = member_at(&channel) => {
                    self.events.push_back((Some(place), Event::Data(Chunk { channel: LINK, bytes })))
                }
                Action::Close(channel) if let Some(place) = member_at(&channel) => {
                    self.events.push_back((Some(place), Event::End(LINK)))
                }
                action => io.act(action),
            }
        }
        if let Some(code) = io.take_exit_code() {
            self.exit_code = Some(code);
            self.events.extend((0..self.members.len()).map(|place| (Some(place), Event::Shutdown)));
        }
    }

    fn open_link(&mut self, io: &mut Io, place: usize, channel: Channel) {
        let member = &mut self.members[place];
        let (config, seed) = (&member.config, io.random_bytes::<32>());
        let built = Bridge::build(config, &seed, |io| {
            let front = HttpFront::new(HttpSettings::new(config, config.http().ok_or("a member has an HTTP front")?));
            Ok(Box::new(Router::new(io, config, front, replica::upstream_settings(config)?)))
        });
        let request = Request {
            channel: LINK,
            method: LINK_METHOD.into(),
            target: String::new(),
            headers: Vec::new(),
            caller: 0,
        };
        self.events.push_back(match built {
            Ok(core) => {
                (member.core, member.link) = (Some(core), Some(channel));
                (Some(place), Event::Request(request))
            }
            Err(reason) => (None, Event::Failed(Failure { channel, kind: FailureKind::Refused, reason })),
        });
    }

    fn step_member(&mut self, io: &mut Io, place: usize, events: Vec<Event>) {
        let member = &mut self.members[place];
        let (Some(core), Some(link)) = (&mut member.core, member.link) else { return };
        let outcome = core.step(io.now.as_micros() as u64, events);
        outcome.deadline.into_iter().for_each(|at| member.timer.wake_by(Duration::from_micros(at)));
        for action in outcome.actions {
            match action {
                Action::Write(Chunk { channel: LINK, bytes }) => {
                    self.events.push_back((None, Event::Data(Chunk { channel: link, bytes })))
                }
                Action::Write(Chunk { channel: REPORTS, bytes }) => io.reports.pass_on(&bytes),
                Action::Fetch(fetch) => {
                    let channel = io.serial() * 2 + 1;
                    self.fetches.insert(channel, (place, fetch.channel));
                    io.act(Action::Fetch(Fetch { channel, grant: place as u32, ..fetch }));
                }
                Action::Close(own) => {
                    let closed = self.fetches.extract_if(.., |_, fetch| *fetch == (place, own));
                    closed.for_each(|(channel, _)| io.act(Action::Close(channel)));
                }
                Action::Log(LogLine { level, text }) => io.log(level, format_args!("[{}] {text}", member.name)),
                Action::Exit(_) => member.core = None,
                _ => {}
            }
        }
    }
}

impl Pipeline for Merged {
    fn handle_event(&mut self, io: &mut Io, event: Event) {
        let of_member = event.channel().and_then(|channel| self.fetches.get(&channel)).copied();
        self.events.extend(match (of_member, event) {
            (None, event) => Some((None, event)),
            (Some((place, channel)), event) => renumbered(event, channel).map(|event| (Some(place), event)),
        });
        self.settle(io);
    }

    fn handle_timer(&mut self, io: &mut Io, timer: TimerId) {
        match timer {
            TimerId::Member(place) => self.step_member(io, place, Vec::new()),
            timer => self.step_router(io, |router, io| router.handle_timer(io, timer)),
        }
        self.settle(io);
    }
}

/// Of a fetch whose body was whole.
fn renumbered(event: Event, channel: Channel) -> Option<Event> {
    Some(match event {
        Event::Response(response) => Event::Response(Response { channel, ..response }),
        Event::Data(chunk) => Event::Data(Chunk { channel, ..chunk }),
        Event::End(_) => Event::End(channel),
        Event::Failed(failure) => Event::Failed(Failure { channel, ..failure }),
        _ => return None,
    })
}
