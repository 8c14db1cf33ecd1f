//! `uvx`: uv installs the package in a virtual environment, for a Python that is on the machine already.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mcp_bridge_process::Launch;

use super::arguments::Known;
use super::cache::Manifest;
use super::fetch::{Fetch, RegistryAccess};
use super::registry;
use super::specs::{expect_remote, python_name, requirement, split_requirements};
use super::uv_config::{IndexSetting, UvConfig};
use crate::net::urls;
use crate::sandbox::installation::Installation;
use crate::sandbox::shims;

const OPTIONS: Known = Known {
    switches: "-q --quiet -v --verbose --isolated -n --no-cache --refresh --no-progress --native-tls --system-certs \
        --no-build",
    with_value: "--from -w --with -p --python --index --default-index -i --index-url --extra-index-url \
        --index-strategy --prerelease --resolution --exclude-newer --allow-insecure-host",
};
/// The others go to `uv pip install` as they are.
const OWN_OPTIONS: [&str; 8] = ["--from", "-w", "--with", "-p", "--python", "--isolated", "-q", "--quiet"];

pub(super) struct Request {
    wanted: Wanted,
    pub(super) arguments: Vec<String>,
}

#[derive(Clone, serde::Serialize)]
struct Wanted {
    requirements: Vec<String>,
    program: String,
    python: Option<String>,
    options: Vec<(String, Option<String>)>,
}

pub(super) struct PythonPackage {
    wanted: Wanted,
    uv: PathBuf,
    config: UvConfig,
}

impl Request {
    pub(super) fn parse(words: &[String]) -> Result<Self, String> {
        let given = OPTIONS.split(words)?;
        let mut requirements = vec![requirement(given.values(&["--from"]).pop().unwrap_or(given.subject))];
        requirements.extend(given.values(&["-w", "--with"]).into_iter().flat_map(split_requirements));
        expect_remote(&requirements)?;
        let passed_on = given.options.iter().filter(|(name, _)| !OWN_OPTIONS.contains(name));
        let wanted = Wanted {
            requirements,
            program: python_name(given.subject).into(),
            python: given.values(&["-p", "--python"]).pop().map(Into::into),
            options: passed_on.map(|(name, value)| (name.to_string(), value.map(Into::into))).collect(),
        };
        Ok(Self { wanted, arguments: given.rest.into() })
    }
}

impl PythonPackage {
    pub(super) fn new(launcher: &Path, request: &Request, launch: &Launch) -> Result<Self> {
        let mut wanted = request.wanted.clone();
        wanted.python = wanted.python.or_else(|| launch.variable("UV_PYTHON")?.into_string().ok());
        let setting = |(name, value): &(String, Option<String>)| {
            let is_default = matches!(name.as_str(), "--default-index" | "-i" | "--index-url");
            let is_index = is_default || matches!(name.as_str(), "--index" | "--extra-index-url");
            Some(IndexSetting { text: value.clone().filter(|_| is_index)?, is_default })
        };
        let config = UvConfig::read(wanted.options.iter().filter_map(setting).collect(), launch)?;
        Ok(Self { wanted, uv: launcher.canonicalize()?.with_file_name("uv"), config })
    }

    pub(super) fn identity(&self) -> String {
        let indexes = Vec::from_iter(self.config.indexes.iter().map(|index| urls::bare(&index.url)));
        serde_json::json!(["uv", self.wanted, indexes]).to_string()
    }

    pub(super) async fn fetch(&self, fetch: &Fetch, launch: &Launch) -> Result<Manifest> {
        let (environment, mut tools) = (fetch.folder.join("venv"), self.pythons(launch)?);
        let python = environment.join("bin/python");
        tools.add(self.uv.clone());
        let uv = |words: &[&str]| {
            Vec::from_iter([self.uv.clone().into()].into_iter().chain(words.iter().map(OsString::from)))
        };

        let mut create = uv(&["venv", "--no-project", "--no-config", "--no-python-downloads", "venv"]);
        create.extend(self.wanted.python.iter().map(|python| format!("--python={python}").into()));
        let mut lookup = RegistryAccess::default();
        lookup.env.extend(managed_pythons().map(|it| ("UV_PYTHON_INSTALL_DIR".into(), it.display().to_string())));
        let created = fetch.run("uv venv", create, &tools, &lookup).await;
        created.context("no Python fits; `uv python install` gets one")?;
        // No code of the package's has run yet, so the environment still tells the truth.
        let mut installation = Installation { search: vec![environment.join("bin")], paths: Vec::new() };
        installation.add_program(&python, launch)?;
        installation.paths.retain(|path| !path.starts_with(&environment));
        installation.add(std::fs::read_link(&python)?);

        let Wanted { requirements, options, program, .. } = &self.wanted;
        let mut access = self.config.access();
        let page = format!("{}/", python_name(&requirements[0]).to_lowercase().replace(['_', '.'], "-"));
        access.hosts = registry::hosts(&self.config.indexes, &page, requirements, &access.files).await;
        let mut install = uv(&["pip", "install", "--python=venv", "--link-mode=copy", "--no-progress"]);
        // Compiling starts the environment's Python, and that runs any `.pth` file.
        install.push("--no-compile-bytecode".into());
        install.extend(options.iter().flat_map(|(name, value)| [name].into_iter().chain(value)).map(Into::into));
        // Building from source runs the package's code, which would see the credential.
        let may_build = !self.config.has_credentials();
        install.extend((!may_build && !install.contains(&"--no-build".into())).then(|| "--no-build".into()));
        install.extend(["--".into()].into_iter().chain(requirements.iter().map(Into::into)));
        let title =
            if may_build { "uv pip install" } else { "uv pip install, which beside a credential takes only wheels," };
        fetch.run(title, install, &tools, &access).await?;

        // The server cannot write these for itself. It starts without them too, only more slowly.
        let compile = [python.into(), "-I".into(), "-m".into(), "compileall".into(), "-q".into(), "venv/lib".into()];
        _ = fetch.run("compiling", compile.into(), &installation, &RegistryAccess::default()).await;
        let path = environment.join("bin").join(program);
        ensure!(path.exists(), "it has no program {program}; name one, as in uvx --from PACKAGE PROGRAM");
        Ok(Manifest { program: path, installation })
    }

    /// Those among which uv may choose.
    fn pythons(&self, launch: &Launch) -> Result<Installation> {
        let mut all = Installation::default();
        let asked = self.wanted.python.iter().flat_map(|python| [python.clone(), format!("python{python}")]);
        for python in asked.chain(["python3".into()]).filter_map(|name| shims::find(name, launch).ok()) {
            all.add_program(&python, launch)?;
            all.search.extend(python.parent().map(Into::into));
        }
        managed_pythons().into_iter().for_each(|folder| all.add(folder));
        Ok(all)
    }
}

/// Where `uv python install` puts them.
fn managed_pythons() -> Option<PathBuf> {
    std::env::var_os("UV_PYTHON_INSTALL_DIR").map(Into::into).or_else(|| Some(dirs::data_dir()?.join("uv/python")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_name_a_package_gives_its_requirements_and_its_program() {
        for (line, requirements, program) in [
            ("a-b -p 1", "a-b", "a-b"),
            ("-q a@latest", "a", "a"),
            ("a[x]@1.2", "a[x]==1.2", "a"),
            ("--from=a>=1 -- b", "a>=1", "b"),
            ("--with b[x,y]>1,<2,c a", "a b[x,y]>1,<2 c", "a"),
            ("--from git+https://example.com/a@v1 a", "git+https://example.com/a@v1", "a"),
        ] {
            let Request { wanted, .. } = Request::parse(&Vec::from_iter(line.split(' ').map(Into::into))).unwrap();
            assert_eq!(
                (wanted.requirements.join(" "), wanted.program),
                (requirements.into(), program.into()),
                "{line}"
            );
        }
        for line in ["--from . a", "--offline a", "-q"] {
            assert!(Request::parse(&Vec::from_iter(line.split(' ').map(Into::into))).is_err(), "{line}");
        }
    }
}
