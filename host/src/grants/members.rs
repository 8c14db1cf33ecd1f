//! A merger's links to the instances of its members, joined in memory.

use mcp_bridge_common::config::{LINK_CALLER_HEADER, LINK_METHOD, Member};
use tokio::sync::oneshot;

use crate::channel::{ChannelHandle, DriverInput, EventSender, OutputReceiver};
use crate::config::members::Members;
use crate::wasm::machine::{Event, FailureKind, Fetch, Request};

/// To the merger it is a `fetch`, and to the member a request, whose bodies both last.
pub(super) fn link(members: &Members, fetch: Fetch, handle: &mut ChannelHandle) -> Result<(), String> {
    let member = members.borrow().iter().find(|member| member.config.grant == fetch.grant).cloned();
    let member = member.filter(|_| fetch.method == LINK_METHOD).ok_or("it is not in the list")?;
    let caller = fetch.headers.iter().find(|(name, _)| name == LINK_CALLER_HEADER).and_then(|(_, it)| it.parse().ok());
    let channel = member.inbox.next_request();
    let ((mut far, to_member), (sender, reply)) = (member.inbox.open(channel), oneshot::channel());
    far.reply = Some(sender);
    let Fetch { method, headers, .. } = fetch;
    let request = Request { channel, method, target: String::new(), headers, caller: caller.unwrap_or_default() };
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
    Ok(())
}

/// A line with the members, and another whenever they change.
pub(super) fn send_list(members: &Members, to_core: EventSender) {
    let mut members = members.subscribe();
    tokio::spawn(async move {
        loop {
            let listed = Vec::from_iter(members.borrow_and_update().iter().map(|member| member.config.clone()));
            to_core.send_bytes(Event::Data, (Member::list_to_json(&listed) + "\n").into()).await;
            tokio::select! {
                Ok(()) = members.changed() => {}
                () = to_core.closed() => return,
            }
        }
    });
}

async fn copy(mut from: OutputReceiver, to: &EventSender) {
    while let Some(bytes) = from.next().await {
        to.send_bytes(Event::Data, bytes).await;
    }
}
