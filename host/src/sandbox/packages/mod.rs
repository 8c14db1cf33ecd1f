//! `npx` and `uvx`, taken apart: the package is fetched in a sandbox of its own, and its program runs in the server's.

mod arguments;
mod cache;
mod fetch;
mod npm;
mod npmrc;
mod registry;
mod specs;
mod uv;
mod uv_config;

use std::ffi::OsString;

use anyhow::{Context, Result};
use cache::{Cache, Manifest};
use fetch::Fetch;
use mcp_bridge_process::{Launch, check_namespaces, check_supervision};
use npm::NpmPackage;
use tracing::info;
use uv::PythonPackage;

use crate::config::sandbox_rules::may_write;

/// What a command does, if it is `npx` or `uvx`.
#[expect(clippy::large_enum_variant, reason = "a server has one")]
pub(super) enum Launcher {
    Absent,
    Fetches(Package),
    /// This command, which is installed already.
    Runs(Vec<OsString>),
    /// With the reason.
    Unsupported(String),
}

pub(super) struct Package {
    source: Source,
    cache: Cache,
    /// For its program.
    arguments: Vec<String>,
}

enum Source {
    Npm(NpmPackage),
    Python(PythonPackage),
}

impl Launcher {
    pub(super) fn read(launch: &Launch) -> Result<Self> {
        let program = launch.locate()?;
        let words = Vec::from_iter(launch.command[1..].iter().map(|word| word.to_string_lossy().into_owned()));
        let request = match (program.file_name().and_then(|name| name.to_str()), &words[..]) {
            (Some("npx"), words) => npm::Request::parse(&program, words).map(Request::Npm),
            (Some("uvx"), words) => uv::Request::parse(words).map(Request::Python),
            (Some("uv"), [tool, run, words @ ..]) if tool == "tool" && run == "run" => {
                uv::Request::parse(words).map(Request::Python)
            }
            _ => return Ok(Self::Absent),
        };
        let (source, arguments, installed) = match request {
            Err(cause) => return Ok(Self::Unsupported(cause)),
            Ok(Request::Npm(request)) => {
                let installed = request.installed_program(&program, launch);
                (Source::Npm(NpmPackage::new(&program, &request, launch)?), request.arguments, installed)
            }
            Ok(Request::Python(request)) => {
                (Source::Python(PythonPackage::new(&program, &request, launch)?), request.arguments, None)
            }
        };
        let cache = Cache::new(&match &source {
            Source::Npm(package) => package.identity(),
            Source::Python(package) => package.identity(),
        })?;
        // A server that was fetched may since have put a program of its own there.
        if let Some(installed) = installed.filter(|it| !may_write(launch, it) || cache.manifest().is_none()) {
            return Ok(Self::Runs([installed.into()].into_iter().chain(arguments.iter().map(Into::into)).collect()));
        }
        match check_namespaces().and_then(|()| check_supervision()) {
            // The launcher can then fetch for itself.
            Err(error) if launch.sandbox.as_ref().is_some_and(|sandbox| !sandbox.ports.is_empty()) => {
                return Ok(Self::Unsupported(error.to_string()));
            }
            outcome => outcome.context("--sandbox cannot fetch a package here")?,
        }
        Ok(Self::Fetches(Package { source, cache, arguments }))
    }
}

enum Request {
    Npm(npm::Request),
    Python(uv::Request),
}

impl Package {
    /// `launch`, with the package's program in place of the launcher.
    pub(super) async fn command(&self, mut launch: Launch) -> Result<Launch> {
        let Manifest { program, installation } = match self.cache.manifest() {
            Some(manifest) => manifest,
            None => self.fetch(&launch).await.context("cannot fetch the package")?,
        };
        launch.command = [program.into()].into_iter().chain(self.arguments.iter().map(Into::into)).collect();
        installation.grant(&mut launch);
        // A grant of the user's may take in the cache.
        launch.sandbox.get_or_insert_default().deny_write.push(self.cache.folder().into());
        Ok(launch)
    }

    async fn fetch(&self, launch: &Launch) -> Result<Manifest> {
        let _lock = self.cache.lock().await?;
        if let Some(manifest) = self.cache.manifest() {
            return Ok(manifest);
        }
        info!("fetching the package into {:?}; remove that folder to fetch it again", self.cache.folder());
        let fetch = Fetch::new(self.cache.empty_code_folder()?, launch);
        let mut manifest = match &self.source {
            Source::Npm(package) => package.fetch(&fetch).await?,
            Source::Python(package) => package.fetch(&fetch, launch).await?,
        };
        manifest.installation.add(fetch.folder);
        self.cache.store(&manifest)?;
        Ok(manifest)
    }
}
