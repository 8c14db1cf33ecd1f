//! The host's side of `--pin-tools`. The core says what a definition is, and withholds the tool;
//! docs/cores.md has the lines that it exchanges with us.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::channel::OutputReceiver;
use crate::config::pins::{Comparison, MAX_FILE, ToolPage, ToolPins};
use crate::wasm::machine::{Event, FailureKind};

/// The pages of a list that its client does not finish are saved after this long.
const SAVE_AFTER: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum CoreLine {
    Last(ToolPage),
    Earlier { part_of_list: ToolPage },
}

pub(super) async fn serve(pins: Arc<ToolPins>, mut lists: OutputReceiver) {
    if let Err(error) = answer(&pins, &mut lists).await {
        lists.to_core().fail(FailureKind::Broken, format!("{error:#}"));
    }
}

async fn answer(pins: &Arc<ToolPins>, lists: &mut OutputReceiver) -> Result<()> {
    let (to_core, mut withheld, mut unread) = (lists.to_core().clone(), pins.withheld(), Vec::new());
    let mut has_unsaved_pages = false;
    withheld.mark_changed();
    loop {
        let bytes = tokio::select! {
            biased;
            _ = withheld.changed() => {
                let line = format!("{}\n", json!({ "withheld": *withheld.borrow_and_update() }));
                to_core.send_bytes(Event::Data, line.into()).await;
                continue;
            }
            bytes = lists.next() => bytes,
            () = tokio::time::sleep(SAVE_AFTER), if has_unsaved_pages => {
                has_unsaved_pages = false;
                pins.update(Comparison::save).await?;
                continue;
            }
        };
        let Some(bytes) = bytes else { return pins.update(Comparison::save).await };
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            unread.extend(piece);
            ensure!(unread.len() <= MAX_FILE, "a list of tools is larger than {MAX_FILE} bytes");
            if piece.ends_with(b"\n") {
                let (page, is_last) = match serde_json::from_slice(&std::mem::take(&mut unread))? {
                    CoreLine::Last(page) => (page, true),
                    CoreLine::Earlier { part_of_list } => (part_of_list, false),
                };
                has_unsaved_pages = !is_last;
                pins.update(move |comparison| comparison.compare(page, is_last)).await?;
                let line = format!("{}\n", json!({ "withheld": *withheld.borrow_and_update(), "isAnswer": true }));
                to_core.send_bytes(Event::Data, line.into()).await;
            }
        }
    }
}
