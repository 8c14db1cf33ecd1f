//! A modern client's duty towards `x-mcp-header`: to know each tool's headers, to hide tools whose
//! annotations are invalid, and to look again when the server says that a header is wrong.

use crate::ids::UpstreamId;
use crate::io::{Io, log};
use crate::json::Json;
use crate::wire::mirrored::{self, Catalog};
use crate::wire::{Id, Key, Message, mcp};

#[derive(Default)]
pub(super) struct ToolHeaders {
    pub(super) catalog: Catalog,
    /// Calls that were rejected unread, and are sent once more when the list has been read.
    rejected: Vec<Message>,
    listing: Option<mirrored::Listing>,
}

impl ToolHeaders {
    pub(super) fn screen(&mut self, io: &mut Io, list: &mut Message) {
        mcp::edit_items(list, &["result", "tools"], |tool: Json| {
            self.catalog
                .learn(tool)
                .map(|()| tool.text().to_owned())
                .map_err(|reason| log!(io, Warn, "{reason}; it is hidden"))
                .ok()
        });
    }

    /// Whether the call was waiting here, and now is not.
    pub(super) fn withdraw(&mut self, key: &Key) -> bool {
        self.rejected.extract_if(.., |call| call.id().as_ref().map(Id::key).as_ref() == Some(key)).count() > 0
    }

    /// Keeps the call until the tools have been listed. Returns the request for that, unless one is under way.
    pub(super) fn refresh(&mut self, io: &mut Io, upstream: UpstreamId, call: Message) -> Option<Message> {
        let begun = self.listing.is_none().then(|| mirrored::Listing::begin(io.new_id(upstream), &call));
        self.rejected.push(call);
        let (listing, request) = begun?;
        self.listing = Some(listing);
        Some(request)
    }

    /// What to send now: the request for the next page, or the calls. None for an answer that is not to our listing.
    pub(super) fn continue_refresh(
        &mut self,
        io: &mut Io,
        upstream: UpstreamId,
        answer: &Message,
    ) -> Option<Vec<Message>> {
        let listing = self.listing.as_mut().filter(|listing| listing.awaits(answer))?;
        if let Some(request) = listing.next_page(io.new_id(upstream), answer) {
            return Some(vec![request]);
        }
        self.listing = None;
        Some(std::mem::take(&mut self.rejected))
    }
}
