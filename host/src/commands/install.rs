//! `install`: puts the bridge into an editor's list of servers, and takes it out again.

use std::fs::{self, File};
use std::io::{Write, stderr, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use crate::config::document::{MAX_FILE, Node};
use crate::config::editor_file::{Editor, EditorFile, NewEntry};
use crate::config::server_list::is_bridge;
use crate::config::source::Source;
use crate::os::private;

const BACKUP_ENDING: &str = ".mcp-bridge-backup";

pub(crate) struct Installation {
    pub(crate) editor: Editor,
    pub(crate) file: PathBuf,
    pub(crate) is_dry_run: bool,
}

impl Installation {
    pub(crate) fn add(&self, name: &str, entry: &NewEntry) -> Result<()> {
        let (shown, title, _lock) = (self.file.display(), self.editor.title(), self.lock()?);
        let (before, list) = self.read(&self.file)?;
        let alone = EditorFile::parse(self.editor, "")?.with(name, entry)?;
        if let Some(present) = list.entry(name) {
            ensure!(
                EditorFile::parse(self.editor, &alone)?.entry(name).map(Node::to_json) == Some(present.to_json()),
                "{shown} has another server named {name}; choose a different --name, or remove that one first \
                 (with --undo, if `install` added it)"
            );
            return Ok(writeln!(stdout(), "{shown} has {name} already, and was not changed.")?);
        }
        if list.is_too_loose() {
            warn(&format!(
                "{shown} is not plain JSON, so {title} may refuse it: look for comments and trailing commas"
            ));
        }
        let after = list.with(name, entry).with_context(|| format!("cannot add to {shown}"))?;
        if self.is_dry_run {
            return Ok(writeln!(stdout(), "Would add to {shown}:\n\n{}", alone.trim_end())?);
        }
        let backup = self.backup_for(name);
        self.expect_writable()?;
        private::replace_file(&backup, before.as_bytes())
            .with_context(|| format!("cannot write {}", backup.display()))?;
        self.replace(&before, &after).inspect_err(|_| _ = fs::remove_file(&backup))?;
        Ok(writeln!(
            stdout(),
            "Added {name} to {shown}. Restart {title} to use it.\nThe backup is {}.",
            backup.display()
        )?)
    }

    /// Editors write to these files too, so the backup is put back only if nothing else has changed.
    pub(crate) fn undo(&self, name: Option<&str>) -> Result<()> {
        let shown = self.file.display();
        let name = name.map(str::to_owned).or_else(|| self.last_added());
        let name = name.with_context(|| format!("there is nothing to undo: {shown} has no backup beside it"))?;
        ensure!(
            self.backup_for(&name).exists(),
            "there is nothing to undo: {shown} has no backup for {name} beside it"
        );
        let (backup, _lock) = (self.backup_for(&name), self.lock()?);
        let ((before, list), (original, original_list)) = (self.read(&self.file)?, self.read(&backup)?);
        let command = list.command_of(&name).with_context(|| {
            let title = self.editor.title();
            format!("{shown} has no {name} for {title}; if you have removed it, delete {}", backup.display())
        })?;
        ensure!(is_bridge(&command), "{name} in {shown} no longer runs the bridge; remove it by hand");
        if self.is_dry_run {
            return Ok(writeln!(stdout(), "Would remove {name} from {shown}.")?);
        }
        let after = list.without(&name)?;
        let as_added = EditorFile::parse(self.editor, &original_list.with(&name, &NewEntry::default())?)?;
        self.expect_writable()?;
        match as_added.without(&name)? == after {
            // An empty file is no JSON, and there was none.
            true if original.is_empty() && !self.file.is_symlink() => fs::remove_file(&self.file)?,
            true => self.replace(&before, &original)?,
            false => self.replace(&before, &after)?,
        }
        fs::remove_file(backup)?;
        Ok(writeln!(stdout(), "Removed {name} from {shown}.")?)
    }

    fn backup_for(&self, name: &str) -> PathBuf {
        self.file.with_added_extension(format!("{name}{BACKUP_ENDING}"))
    }

    fn last_added(&self) -> Option<String> {
        let start = format!("{}.", self.file.file_name()?.to_str()?);
        let backups = self.folder().read_dir().ok()?.flatten().filter_map(|file| {
            let name = file.file_name().to_str()?.strip_prefix(&start)?.strip_suffix(BACKUP_ENDING)?.to_owned();
            Some((file.metadata().ok()?.modified().ok()?, name))
        });
        backups.max().map(|(_, name)| name)
    }

    fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// On the folder, since Claude Code has its own use for a `.lock` beside its file. Windows cannot lock one.
    fn lock(&self) -> Result<Option<File>> {
        if self.is_dry_run {
            return Ok(None);
        }
        fs::create_dir_all(self.folder()).with_context(|| format!("cannot create {}", self.folder().display()))?;
        Ok(File::open(self.folder()).ok().filter(|folder| folder.lock().is_ok()))
    }

    fn read(&self, path: &Path) -> Result<(String, EditorFile)> {
        let text = text_of(path)?;
        let list = EditorFile::parse(self.editor, &text).map_err(|error| anyhow!("{}, {error}", path.display()))?;
        Ok((text, list))
    }

    fn expect_writable(&self) -> Result<()> {
        ensure!(self.file.exists() || !self.file.is_symlink(), "{} is a link that leads nowhere", self.file.display());
        let is_read_only = self.file.metadata().is_ok_and(|file| file.permissions().readonly());
        ensure!(!is_read_only, "{} is read-only; --dry-run shows the entry, to add by hand", self.file.display());
        Ok(())
    }

    /// A link stays a link, and the file keeps its permissions.
    fn replace(&self, before: &str, after: &str) -> Result<()> {
        let real = self.file.canonicalize().unwrap_or_else(|_| self.file.clone());
        let permissions = real.metadata().map(|file| file.permissions());
        ensure!(text_of(&real)? == before, "another program has just written to {}; try again", real.display());
        private::replace_file(&real, after.as_bytes()).with_context(|| format!("cannot write {}", real.display()))?;
        Ok(permissions.map_or(Ok(()), |permissions| fs::set_permissions(&real, permissions))?)
    }
}

/// Empty if there is no such file.
fn text_of(path: &Path) -> Result<String> {
    let source = Source::trusted(path);
    source.expect_regular()?;
    let bytes = if path.exists() { source.read(MAX_FILE)? } else { Vec::new() };
    String::from_utf8(bytes).map_err(|_| anyhow!("{source} is not valid UTF-8; save it as UTF-8"))
}

pub(crate) fn warn(text: &str) {
    _ = writeln!(stderr(), "mcp-bridge: warning: {text}");
}
