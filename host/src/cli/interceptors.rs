//! The flags that mock, delay, record and show traffic. They override a config file.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use mcp_bridge_common::config::{Interception, Interceptor};

use super::plugins::PluginFlags;
use super::units;
use crate::config::devproxy::{DevProxyConfig, PluginEntry};
use crate::config::files::FileGrants;
use crate::config::grant_numbers::FIRST_PLUGIN;
use crate::config::observers::ObserverOptions;
use crate::config::plan::BackPlan;
use crate::config::plugins::{PluginFile, PluginOptions};
use crate::config::source::Source;
use crate::config::usage;
use crate::wasm::machine::Grant;

#[derive(Args)]
#[command(next_help_heading = "Interceptors")]
pub(super) struct InterceptorFlags {
    /// A Dev Proxy config, in JSON or YAML [default: devproxyrc.* under stdio]
    #[arg(long, short = 'c', value_name = "FILE", hide_short_help = true)]
    config_file: Option<PathBuf>,
    #[arg(skip)]
    pub(super) looks_for_config: bool,
    /// Answer requests from the mocks in this JSON or YAML file; reloaded on change
    #[arg(long, value_name = "FILE")]
    stdio_mocks_file: Option<PathBuf>,
    /// Use no mocks, even if the config file names some
    #[arg(long, hide_short_help = true)]
    no_stdio_mocks: bool,
    /// Answer with an error if no mock matches a request, instead of passing it to the server
    #[arg(long, hide_short_help = true)]
    block_unmocked: bool,
    /// Delay messages by a fixed or a random time, such as 200ms or 100ms..2s
    #[arg(long, value_name = "MIN..MAX", value_parser = units::span, hide_short_help = true)]
    latency: Option<(Duration, Duration)>,
    /// Answer this share of calls with an error, such as 0.1 or 10%
    #[arg(long, value_name = "SHARE", value_parser = units::share, hide_short_help = true)]
    error_rate: Option<f64>,
    /// Drop this share of calls, so that they get no answer
    #[arg(long, value_name = "SHARE", value_parser = units::share, hide_short_help = true)]
    drop_rate: Option<f64>,
    /// Seed the random delays and faults, so that each run makes the same choices
    #[arg(long, value_name = "N", hide_short_help = true)]
    seed: Option<u64>,
    /// Write the traffic to a file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Answer from a file that --record wrote, and use no server
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// Print a line on stderr for each message
    #[arg(long)]
    trace: bool,
    /// Show the traffic in Chrome DevTools
    #[arg(long)]
    devtools: bool,
    #[command(flatten)]
    wasm: PluginFlags,
}

pub(super) struct LoadedInterceptors {
    pub(super) interception: Interception,
    pub(super) files: FileGrants,
    pub(super) plugins: PluginOptions,
    pub(super) observers: ObserverOptions,
    pub(super) notices: Vec<String>,
}

impl InterceptorFlags {
    pub(super) fn is_replay(&self) -> bool {
        self.replay.is_some()
    }

    pub(super) fn has_config(&self) -> bool {
        self.config_file.is_some()
    }

    /// Reads every file that the flags name, so that a mistake in one shows before anything starts.
    pub(super) fn load(
        &self,
        back: &BackPlan,
        max_message: usize,
        warnings: &mut Vec<String>,
    ) -> Result<LoadedInterceptors> {
        let (earlier, mut notices) = (warnings.len(), Vec::new());
        self.try_load(back, max_message, &mut notices, warnings).map_err(|error| {
            // The log has not started, and a misspelt name or a forgotten config is often the cause.
            let notes: String = notices.iter().chain(&warnings[earlier..]).map(|note| format!(" ({note})")).collect();
            usage(format!("{error:#}{notes}"))
        })
    }

    fn try_load(
        &self,
        back: &BackPlan,
        max_message: usize,
        notices: &mut Vec<String>,
        warnings: &mut Vec<String>,
    ) -> Result<LoadedInterceptors> {
        let source = match &self.config_file {
            Some(path) => Some(Source::trusted(path)),
            None if self.looks_for_config => DevProxyConfig::find()?
                .inspect(|source| notices.push(format!("using the config {source}, found in the working directory"))),
            None => None,
        };
        let DevProxyConfig { plugins, browser } =
            source.map(|source| DevProxyConfig::read(&source, warnings)).transpose()?.unwrap_or_default();
        // First, so that they also see what mocks say.
        let plugins: Vec<PluginEntry> =
            self.wasm.read()?.into_iter().map(PluginEntry::Wasm).chain(self.overrule(plugins)).collect();
        self.check(back, plugins.iter().any(PluginEntry::is_mocks))?;

        let wasm: Vec<PluginFile> = plugins.iter().filter_map(PluginEntry::as_wasm).cloned().collect();
        let files = FileGrants::new(FIRST_PLUGIN + wasm.len() as Grant, max_message);
        let interceptors = self.chain(&plugins, &files, warnings)?;
        let devtools = browser.or_else(|| self.devtools.then(Default::default));
        let observers = ObserverOptions { trace: self.trace, record: self.record.clone(), devtools };
        let interception = Interception { trace: observers.want_traffic(), seed: self.seed, interceptors };
        let plugins = PluginOptions { plugins: wasm, limits: self.wasm.limits(), max_message };
        Ok(LoadedInterceptors { interception, files, plugins, observers, notices: notices.clone() })
    }

    /// A flag changes its plugin where the config has put it.
    fn overrule(&self, mut plugins: Vec<PluginEntry>) -> Vec<PluginEntry> {
        if let Some((min, max)) = self.latency {
            let is_latency = |plugin: &PluginEntry| matches!(plugin, PluginEntry::Latency { .. });
            let place = plugins.iter().position(is_latency);
            plugins.retain(|plugin| !is_latency(plugin));
            plugins.insert(place.unwrap_or(0), PluginEntry::Latency { min, max });
        }
        if let Some(file) = self.stdio_mocks_file.as_deref().map(Source::trusted) {
            match plugins.iter_mut().find(|plugin| plugin.is_mocks()) {
                Some(PluginEntry::Mocks { file: named, .. }) => *named = file,
                _ => plugins.push(PluginEntry::Mocks { file, block_unmocked: false }),
            }
        }
        plugins.retain(|plugin| !(self.no_stdio_mocks && plugin.is_mocks()));
        plugins
    }

    fn check(&self, back: &BackPlan, has_mocks: bool) -> Result<()> {
        anyhow::ensure!(
            !matches!(back, BackPlan::None) || has_mocks || self.is_replay(),
            "no command: give the server's command, or answer from --stdio-mocks-file or --replay"
        );
        anyhow::ensure!(
            !self.block_unmocked || has_mocks || self.no_stdio_mocks,
            "--block-unmocked needs mocks: give --stdio-mocks-file"
        );
        let [record, replay] = [&self.record, &self.replay].map(|path| path.as_ref()?.canonicalize().ok());
        anyhow::ensure!(record.is_none() || record != replay, "--record would overwrite the file of --replay");
        Ok(())
    }

    fn chain(
        &self,
        plugins: &[PluginEntry],
        files: &FileGrants,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Interceptor>> {
        let last_mocks = plugins.iter().rposition(PluginEntry::is_mocks);
        let mut chain = Vec::new();
        for (place, plugin) in plugins.iter().enumerate() {
            chain.push(match plugin {
                PluginEntry::Latency { min, max } => Interceptor::Latency { min: *min, max: *max },
                PluginEntry::Wasm(plugin) => {
                    let earlier = plugins[..place].iter().filter_map(PluginEntry::as_wasm).count();
                    Interceptor::Plugin { grant: FIRST_PLUGIN + earlier as Grant, name: plugin.name() }
                }
                PluginEntry::Mocks { file, block_unmocked } => Interceptor::Mocks {
                    grant: files.grant_mocks(file.clone(), warnings)?,
                    block_unmocked: *block_unmocked || self.block_unmocked && last_mocks == Some(place),
                },
            });
        }
        if self.error_rate.or(self.drop_rate).is_some() {
            let [errors, drops] = [self.error_rate, self.drop_rate].map(Option::unwrap_or_default);
            anyhow::ensure!(errors + drops <= 1.0 + f64::EPSILON, "--error-rate and --drop-rate add up to over 100%");
            let place = plugins.iter().position(PluginEntry::is_mocks).unwrap_or(chain.len());
            chain.insert(place, Interceptor::Faults { error_rate: errors, drop_rate: drops });
        }
        if let Some(path) = &self.replay {
            chain.push(Interceptor::Replay { grant: files.grant_recording(path)? });
        }
        Ok(chain)
    }
}
