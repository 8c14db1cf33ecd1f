//! How `npx` and `uvx` name a package.

/// The fetch sees none of the user's folders.
pub(super) fn expect_remote(specs: &[String]) -> Result<(), String> {
    match specs.iter().any(|spec| spec.starts_with(['.', '/', '~']) || spec.contains("file:")) {
        true => Err("the package is a local file or folder".into()),
        false => Ok(()),
    }
}

/// Without the version.
pub(super) fn npm_name(spec: &str) -> &str {
    spec.rfind('@').filter(|at| *at > 0).map_or(spec, |at| &spec[..at])
}

/// Without extras or a version.
pub(super) fn python_name(spec: &str) -> &str {
    spec.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter)).next().unwrap_or(spec)
}

/// uvx also takes `NAME@VERSION` and `NAME@latest`.
pub(super) fn requirement(spec: &str) -> String {
    match spec.split_once('@').filter(|_| !spec.contains("://")) {
        Some((name, "latest")) => name.into(),
        Some((name, version)) => format!("{name}=={version}"),
        None => spec.into(),
    }
}

/// A comma also stands between extras, and between the bounds of a version.
pub(super) fn split_requirements(list: &str) -> Vec<String> {
    let (mut requirements, mut is_in_extras) = (Vec::<String>::new(), false);
    for part in list.split(',').map(str::trim) {
        match requirements.last_mut() {
            Some(last) if is_in_extras || part.starts_with(['<', '>', '=', '!', '~']) => last.extend([",", part]),
            _ => requirements.push(part.into()),
        }
        is_in_extras = part.rmatches(['[', ']']).next().map_or(is_in_extras, |bracket| bracket == "[");
    }
    requirements
}
