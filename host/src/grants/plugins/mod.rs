//! Plugins as channels. The core writes lines, and reads a verdict on each; docs/cores.md has the frames.

mod instance;

use std::sync::Arc;

use anyhow::{Context, Result};
use instance::{Hook, Plugin, PluginInstance, Verdict};

use crate::channel::{ChannelHandle, OutputReceiver};
use crate::config;
use crate::config::grant_numbers::FIRST_PLUGIN;
use crate::config::plugins::{PluginFile, PluginOptions};
use crate::wasm::machine::{Event, FailureKind, Grant};
use crate::wasm::{self, Loader};

/// A tag, and the length of the text that follows.
const HEAD: usize = 5;
/// The tag for a line on which the plugin gave no verdict.
const FAILED: u8 = 4;
/// Verdicts are sent together up to this size.
const BATCH: usize = 64 * 1024;

pub(crate) struct Plugins(Vec<Arc<Plugin>>);

impl Plugins {
    /// Tries each on its config, so that one that cannot work stops the start.
    pub(crate) async fn load(options: &PluginOptions, loader: &Loader) -> Result<Self> {
        let max_line = config::max_edited_size(options.max_message);
        let mut plugins = Vec::new();
        for PluginFile { file, config } in &options.plugins {
            let name = file.display();
            let plugin =
                Plugin::link(&wasm::component(loader, Some(file))?.0, config.clone(), options.limits, max_line)
                    .with_context(|| wasm::missing_interface(Some(file), "mcp-bridge:plugin/hooks"))?;
            plugin.instantiate().await.map_err(|reason| anyhow::anyhow!("the plugin {name} {reason}"))?;
            plugins.push(Arc::new(plugin));
        }
        Ok(Self(plugins))
    }

    pub(crate) fn has(&self, grant: Grant) -> bool {
        grant >= FIRST_PLUGIN && ((grant - FIRST_PLUGIN) as usize) < self.0.len()
    }

    /// The grant must be one that it [has](Self::has).
    pub(crate) fn open(&self, grant: Grant, handle: &mut ChannelHandle) {
        let (plugin, to_core, calls) =
            (self.0[(grant - FIRST_PLUGIN) as usize].clone(), handle.to_core(), handle.output());
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = to_core.closed() => {}
                outcome = serve(&plugin, calls) => match outcome {
                    Ok(()) => to_core.end(),
                    Err(reason) => to_core.fail(FailureKind::Broken, reason),
                },
            }
        });
    }
}

async fn serve(plugin: &Plugin, mut calls: OutputReceiver) -> Result<(), &'static str> {
    let (mut instance, mut unread) = (None, Vec::new());
    while let Some(bytes) = calls.next().await {
        if unread.is_empty() {
            unread = bytes
        } else {
            unread.extend_from_slice(&bytes)
        }
        let (mut rest, mut verdicts) = (&unread[..], Vec::new());
        while let Some((hook, line)) = take_call(&mut rest, plugin.max_line)? {
            let (tag, text) = match call_hook(plugin, &mut instance, hook, line).await {
                Ok(Verdict::Pass) => (0, String::new()),
                Ok(Verdict::Replace(text)) => (1, text),
                Ok(Verdict::Answer(result)) => (2, result),
                Ok(Verdict::Refuse(reason)) => (3, reason),
                Err(reason) => (FAILED, reason),
            };
            verdicts.push(tag);
            verdicts.extend((text.len() as u32).to_le_bytes());
            verdicts.extend_from_slice(text.as_bytes());
            // A failure may have taken long, and so may the next line.
            if tag == FAILED || verdicts.len() >= BATCH || rest.is_empty() {
                calls.to_core().send_bytes(Event::Data, std::mem::take(&mut verdicts)).await;
            }
        }
        if !verdicts.is_empty() {
            calls.to_core().send_bytes(Event::Data, verdicts).await;
        }
        match rest.len() {
            0 => unread = Vec::new(),
            left => _ = unread.drain(..unread.len() - left),
        }
    }
    Ok(())
}

/// The next whole frame.
fn take_call<'a>(bytes: &mut &'a [u8], max_line: usize) -> Result<Option<(Hook, &'a [u8])>, &'static str> {
    let Some((&[tag, a, b, c, d], rest)) = bytes.split_first_chunk::<HEAD>() else { return Ok(None) };
    let hooks = [Hook::BeforeStdin, Hook::AfterStdout, Hook::AfterStderr];
    let hook = *hooks.get(usize::from(tag)).ok_or("has no such hook")?;
    let length = u32::from_le_bytes([a, b, c, d]) as usize;
    if length > max_line {
        return Err("was given a line that is too large (--max-message)");
    }
    let Some((line, rest)) = rest.split_at_checked(length) else { return Ok(None) };
    *bytes = rest;
    Ok(Some((hook, line)))
}

/// Leaves no instance after a failure, so that the next line meets a fresh one.
async fn call_hook(
    plugin: &Plugin,
    instance: &mut Option<PluginInstance>,
    hook: Hook,
    line: &[u8],
) -> Result<Verdict, String> {
    let running = match instance {
        Some(running) => running,
        None => instance.insert(Box::pin(plugin.instantiate()).await?),
    };
    // The lossy conversion is slow to find out that nothing is wrong.
    let line = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into);
    running.call(hook, &line).await.inspect_err(|_| *instance = None)
}
