//! Where browsers are installed.

use std::env;
use std::path::PathBuf;

use mcp_bridge_process::Launch;

/// Each kind's programs within `folders()`, in the order of the search.
const BROWSERS: [(&str, &[&str]); 5] = if cfg!(windows) {
    [
        ("Chrome", &[r"Google\Chrome\Application\chrome.exe"]),
        ("Chromium", &[r"Chromium\Application\chrome.exe"]),
        ("Edge", &[r"Microsoft\Edge\Application\msedge.exe"]),
        ("EdgeBeta", &[r"Microsoft\Edge Beta\Application\msedge.exe"]),
        ("EdgeDev", &[r"Microsoft\Edge Dev\Application\msedge.exe"]),
    ]
} else if cfg!(target_os = "macos") {
    [
        ("Chrome", &["Google Chrome.app/Contents/MacOS/Google Chrome"]),
        ("Chromium", &["Chromium.app/Contents/MacOS/Chromium"]),
        ("Edge", &["Microsoft Edge.app/Contents/MacOS/Microsoft Edge"]),
        ("EdgeBeta", &["Microsoft Edge Beta.app/Contents/MacOS/Microsoft Edge Beta"]),
        ("EdgeDev", &["Microsoft Edge Dev.app/Contents/MacOS/Microsoft Edge Dev"]),
    ]
} else {
    [
        ("Chrome", &["google-chrome", "google-chrome-stable"]),
        ("Chromium", &["chromium", "chromium-browser"]),
        ("Edge", &["microsoft-edge", "microsoft-edge-stable"]),
        ("EdgeBeta", &["microsoft-edge-beta"]),
        ("EdgeDev", &["microsoft-edge-dev"]),
    ]
};

/// A browser of the `preferred` kind, else any.
pub(super) fn find(preferred: Option<&str>) -> Option<PathBuf> {
    let mut browsers = BROWSERS;
    browsers.sort_by_key(|(kind, _)| Some(*kind) != preferred);
    // A relative folder could be in a stranger's repository.
    let folders: Vec<_> = folders().into_iter().filter(|folder| folder.is_absolute()).collect();
    let programs = browsers.into_iter().flat_map(|(_, programs)| programs);
    let mut places = programs.flat_map(|program| folders.iter().map(move |folder| folder.join(program)));
    places.find(|place| Launch { command: vec![place.into()], ..Launch::default() }.check().is_ok())
}

fn folders() -> Vec<PathBuf> {
    if cfg!(windows) {
        let variables = ["ProgramFiles", "ProgramFiles(x86)", "LOCALAPPDATA"];
        variables.into_iter().filter_map(env::var_os).map(PathBuf::from).collect()
    } else if cfg!(target_os = "macos") {
        [Some("/".into()), dirs::home_dir()].into_iter().flatten().map(|root| root.join("Applications")).collect()
    } else {
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
    }
}
