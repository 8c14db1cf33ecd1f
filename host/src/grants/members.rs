//! A merger's links to the instances of its members, joined in memory.

use std::sync::Arc;

use mcp_bridge_common::config::{LINK_CALLER_HEADER, LINK_METHOD};
use tokio::sync::oneshot;

use crate::access::Callers;
use crate::channel::{ChannelHandle, DriverInput, EventSender, OutputReceiver};
use crate::config::grant_numbers::MEMBERS;
use crate::config::members::{Instance, Members, RunningMember};
use crate::wasm::machine::{Event, FailureKind, Fetch, Request};

pub(super) fn fetch(
    members: &Members,
    callers: &Arc<Callers>,
    fetch: Fetch,
    handle: &mut ChannelHandle,
) -> Result<(), String> {
    let named = fetch.headers.iter().find(|(name, _)| name == LINK_CALLER_HEADER);
    let caller = named.and_then(|(_, number)| number.parse().ok()).unwrap_or_default();
    if fetch.grant == MEMBERS {
        tokio::spawn(send_list(members.clone(), callers.clone(), caller, handle.to_core()));
        return Ok(());
    }
    let member = of_caller(members, callers, caller).into_iter().find(|member| member.config.grant == fetch.grant);
    let member = member.filter(|_| fetch.method == LINK_METHOD).ok_or("it is not in the list")?;
    match member.instances.of(caller) {
        Ok(instance) => link(instance, caller, fetch, handle),
        Err(reason) => handle.to_core().fail(FailureKind::Refused, reason),
    }
    Ok(())
}

fn of_caller(members: &Members, callers: &Callers, caller: u64) -> Vec<RunningMember> {
    let (known, has_roles) = (callers.get(caller), callers.roles().is_some());
    let may_reach = |member: &&RunningMember| known.as_ref().map_or(!has_roles, |it| it.may_reach(&member.config.name));
    let as_seen =
        |RunningMember { config, instances }| RunningMember { config: instances.describe(config, caller), instances };
    members.borrow().iter().filter(may_reach).cloned().map(as_seen).collect()
}

/// To the merger it is a `fetch`, and to the member a request, whose bodies both last.
fn link(member: Arc<Instance>, caller: u64, fetch: Fetch, handle: &mut ChannelHandle) {
    let channel = member.inbox.next_request();
    let ((mut far, to_member), (sender, reply)) = (member.inbox.open(channel), oneshot::channel());
    far.reply = Some(sender);
    let Fetch { method, headers, .. } = fetch;
    let request = Request { channel, method, target: String::new(), headers, caller };
    member.inbox.send(DriverInput::Request { request, handle: far, arrived: Vec::new(), is_whole: false });

    let (from_merger, to_merger) = (handle.output(), handle.to_core());
    tokio::spawn(async move {
        // It ends when the merger closes the link, but what was written before still goes.
        tokio::spawn(async move {
            copy(from_merger, &to_member).await;
            to_member.fail(FailureKind::Broken, "");
        });
        if let Ok((_, Some(from_member))) = reply.await {
            copy(from_member, &to_merger).await;
        }
        to_merger.fail(FailureKind::Broken, member.failure.get().map_or("it has stopped", String::as_str));
    });
}

/// A line with the caller's members, and another whenever they change.
async fn send_list(members: Members, callers: Arc<Callers>, caller: u64, to_core: EventSender) {
    let (mut of_list, mut of_callers, mut sent) = (members.subscribe(), callers.changed.subscribe(), None);
    loop {
        let listed = Vec::from_iter(of_caller(&members, &callers, caller).into_iter().map(|member| member.config));
        if sent.as_ref() != Some(&listed) {
            to_core.send_bytes(Event::Data, format!("{}\n", serde_json::json!(sent.insert(listed))).into()).await;
        }
        tokio::select! {
            _ = of_list.changed() => {}
            _ = of_callers.changed() => {}
            () = to_core.closed() => return,
        }
    }
}

async fn copy(mut from: OutputReceiver, to: &EventSender) {
    while let Some(bytes) = from.next().await {
        to.send_bytes(Event::Data, bytes).await;
    }
}
