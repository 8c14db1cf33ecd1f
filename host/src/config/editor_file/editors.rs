//! The editors that `install` knows, and where each keeps the user's own list of servers.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

const CLAUDE_DESKTOP_FILE: &str = "claude_desktop_config.json";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Editor {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    VsCode,
    Codex,
}

impl Editor {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::VsCode => "VS Code",
            Self::Codex => "Codex",
        }
    }

    pub(super) fn list_key(self) -> &'static str {
        match self {
            Self::ClaudeDesktop | Self::ClaudeCode | Self::Cursor => "mcpServers",
            Self::VsCode => "servers",
            Self::Codex => "mcp_servers",
        }
    }

    pub(crate) fn file(self) -> Result<PathBuf> {
        let (home, config) =
            dirs::home_dir().zip(dirs::config_dir()).context("there is no home folder; give --file")?;
        let folder_in = |variable| std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        Ok(match self {
            Self::ClaudeDesktop => {
                packaged_claude()?.unwrap_or_else(|| config.join("Claude").join(CLAUDE_DESKTOP_FILE))
            }
            Self::ClaudeCode => folder_in("CLAUDE_CONFIG_DIR").unwrap_or(home).join(".claude.json"),
            Self::Cursor => home.join(".cursor").join("mcp.json"),
            Self::VsCode => config.join("Code").join("User").join("mcp.json"),
            Self::Codex => folder_in("CODEX_HOME").unwrap_or_else(|| home.join(".codex")).join("config.toml"),
        })
    }
}

/// Windows gives an app from an MSIX package a copy of `%APPDATA%`, and a file there hides the usual one.
fn packaged_claude() -> Result<Option<PathBuf>> {
    let packages = dirs::data_local_dir().and_then(|local| local.join("Packages").read_dir().ok());
    let own =
        packages.into_iter().flatten().flatten().filter(|it| it.file_name().to_string_lossy().starts_with("Claude_"));
    let files = own.map(|package| package.path().join("LocalCache/Roaming/Claude").join(CLAUDE_DESKTOP_FILE));
    let mut files = Vec::from_iter(files.filter(|file| file.exists()));
    ensure!(files.len() <= 1, "Claude Desktop has several configs; choose one with --file: {files:?}");
    Ok(files.pop())
}
