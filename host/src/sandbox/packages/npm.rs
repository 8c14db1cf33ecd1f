//! `npx`: npm downloads the package with its scripts switched off, and then runs them with no credential.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_bridge_process::Launch;
use serde_json::Value;

use super::arguments::Known;
use super::cache::Manifest;
use super::fetch::{Fetch, RegistryAccess};
use super::npmrc::Npmrc;
use super::registry;
use super::specs::{expect_remote, npm_name};
use crate::net::urls;
use crate::sandbox::installation::Installation;
use crate::sandbox::shims;

const OPTIONS: Known = Known {
    switches: "-y --yes -q --quiet -s --silent --prefer-offline --prefer-online --no-audit --no-fund --ignore-scripts",
    with_value: "-p --package --registry --loglevel",
};
const CA_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

pub(super) struct Request {
    specs: Vec<String>,
    /// None for the package's own.
    program: Option<String>,
    registry: Option<String>,
    ignores_scripts: bool,
    pub(super) arguments: Vec<String>,
}

pub(super) struct NpmPackage {
    specs: Vec<String>,
    program: Option<String>,
    runs_scripts: bool,
    /// Node, and npm's script.
    npm: [PathBuf; 2],
    installation: Installation,
    settings: Npmrc,
    extra_roots: Option<String>,
}

impl Request {
    pub(super) fn parse(npx: &Path, words: &[String]) -> Result<Self, String> {
        npm_beside(npx).ok_or("this npx is not npm's own")?;
        let given = OPTIONS.split(words)?;
        let mut specs = Vec::from_iter(given.values(&["-p", "--package"]).into_iter().map(String::from));
        let program = (!specs.is_empty()).then(|| given.subject.to_owned());
        specs.extend(program.is_none().then(|| given.subject.to_owned()));
        expect_remote(&specs)?;
        let registry = given.values(&["--registry"]).pop().map(Into::into);
        let ignores_scripts = given.options.iter().any(|(name, _)| *name == "--ignore-scripts");
        Ok(Self { specs, program, registry, ignores_scripts, arguments: given.rest.into() })
    }

    /// As in npx, a package or a program of that name in the project, or among the global ones, comes first.
    pub(super) fn installed_program(&self, npx: &Path, launch: &Launch) -> Option<PathBuf> {
        let name = Some(&self.specs[0]).filter(|spec| self.program.is_none() && npm_name(spec) == *spec)?;
        let cwd = std::path::absolute(launch.cwd.as_deref().unwrap_or(".".as_ref())).ok()?;
        let in_project = |folder: &Path| (folder.join("node_modules"), folder.join("node_modules/.bin"));
        let global = npx.parent().map(|programs| (programs.join("../lib/node_modules"), programs.to_owned()));
        let program = |(packages, programs): (PathBuf, PathBuf)| {
            programs.join(own_program(&packages, name).unwrap_or(name.clone()))
        };
        cwd.ancestors().map(in_project).chain(global).map(program).find(|program| program.is_file())
    }
}

impl NpmPackage {
    pub(super) fn new(npx: &Path, request: &Request, launch: &Launch) -> Result<Self> {
        let node = shims::find("node", launch).or_else(|_| shims::find(npx.with_file_name("node"), launch));
        let (node, npm) = (node.context("npx needs node")?, npm_beside(npx).context("npm has gone")?);
        let mut installation =
            Installation { search: Vec::from_iter(node.parent().map(Into::into)), paths: Vec::new() };
        installation.add_program(&node, launch)?;
        let prefix = node.canonicalize()?.ancestors().nth(2).map(Path::to_owned).unwrap_or_default();
        let settings = Npmrc::read(&prefix, request.registry.as_deref(), launch)?;
        Ok(Self {
            specs: request.specs.clone(),
            program: request.program.clone(),
            runs_scripts: !request.ignores_scripts && settings.get("ignore-scripts") != Some("true"),
            npm: [node, npm],
            installation,
            settings,
            extra_roots: launch
                .variable(CA_VARIABLE)
                .and_then(|path| path.into_string().ok())
                .filter(|it| Path::new(it).is_file()),
        })
    }

    pub(super) fn identity(&self) -> String {
        let registries = Vec::from_iter(self.settings.registries().iter().map(|registry| urls::bare(&registry.url)));
        serde_json::json!(["npm", self.specs, self.program, self.runs_scripts, self.npm, registries]).to_string()
    }

    pub(super) async fn fetch(&self, fetch: &Fetch) -> Result<Manifest> {
        let mut tools = self.installation.clone();
        tools.add(self.npm[1].ancestors().nth(2).context("npm has no folder")?.into());
        let npm = |verb: &str, more: &[String]| {
            let words = [verb, "--prefix=.", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"];
            let words = words.into_iter().chain(more.iter().map(String::as_str)).map(OsString::from);
            Vec::from_iter(self.npm.iter().map(OsString::from).chain(words))
        };
        let trust = RegistryAccess {
            env: Vec::from_iter(self.extra_roots.clone().map(|file| (CA_VARIABLE.into(), file))),
            files: Vec::from_iter(self.extra_roots.iter().map(Into::into)),
            ..RegistryAccess::default()
        };
        let files = [self.settings.files(), trust.files.clone()].concat();
        let page = npm_name(&self.specs[0]).replace('/', "%2f");
        let hosts = registry::hosts(&self.settings.registries(), &page, &self.specs, &files).await;
        let home_files = vec![(".npmrc".into(), self.settings.to_text())];
        let access = RegistryAccess { hosts, env: trust.env.clone(), home_files, files };

        // Unless it has no links to make either, npm 10 still runs the `prepare` script of a linked folder.
        let mut install = vec!["--ignore-scripts".to_owned(), "--no-bin-links".into(), "--no-package-lock".into()];
        // npm prepares a package from git by running its scripts, whatever it is told.
        install.extend(self.settings.has_credentials().then(|| "--git=false".into()));
        install.extend(["--".to_owned()].into_iter().chain(self.specs.clone()));
        fetch.run("npm install", npm("install", &install), &tools, &access).await?;
        // It lists each file's URL, which may hold a credential.
        _ = fs::remove_file(fetch.folder.join("node_modules/.package-lock.json"));
        let name = self
            .program
            .clone()
            .map_or_else(|| own_program(&fetch.folder.join("node_modules"), &installed_name(&fetch.folder)?), Ok)?;
        let rebuild = npm("rebuild", &[format!("--ignore-scripts={}", !self.runs_scripts)]);
        fetch.run("an install script", rebuild, &tools, &RegistryAccess { hosts: access.hosts, ..trust }).await?;
        let mut installation = self.installation.clone();
        installation.search.insert(0, fetch.folder.join("node_modules/.bin"));
        Ok(Manifest { program: name.into(), installation })
    }
}

fn npm_beside(npx: &Path) -> Option<PathBuf> {
    Some(npx.canonicalize().ok()?.with_file_name("npm-cli.js")).filter(|npm| npm.is_file())
}

fn manifest_in(folder: &Path) -> Result<Value> {
    let file = folder.join("package.json");
    anyhow::ensure!(file.is_file(), "{} is missing", file.display());
    Ok(serde_json::from_str(&encoding_rs::UTF_8.decode(&fs::read(file)?).0)?)
}

/// Of the package that was asked for, which a URL does not tell.
fn installed_name(folder: &Path) -> Result<String> {
    let asked = manifest_in(folder)?;
    asked["dependencies"].as_object().and_then(|all| all.keys().next().cloned()).context("nothing was installed")
}

/// A package's one program, or else the one that has its name.
fn own_program(packages: &Path, name: &str) -> Result<String> {
    let package = manifest_in(&packages.join(name))?;
    let unscoped = |name: &str| name.rsplit('/').next().unwrap_or(name).to_owned();
    let own = unscoped(package["name"].as_str().unwrap_or(name));
    match &package["bin"] {
        Value::String(_) => Some(own),
        Value::Object(all) if all.contains_key(&own) => Some(own),
        Value::Object(all) if BTreeSet::from_iter(all.values().map(Value::as_str)).len() == 1 => {
            all.keys().next().map(|name| unscoped(name))
        }
        _ => None,
    }
    .with_context(|| format!("{name} does not say which program to run; name one, as in npx -p {name} PROGRAM"))
}
