//! Globs of names, wherever one is configured.

/// Eight times what the specification recommends for a tool. It bounds the work of matching.
pub const MAX_NAME: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Glob {
    pub text: String,
    /// A denial does, since a server may too. What is allowed does not, since a server may not.
    ignores_case: bool,
    /// Folded, if case is ignored.
    letters: String,
}

impl Glob {
    pub fn allowing(text: &str) -> Self {
        Self { letters: text.into(), text: text.into(), ignores_case: false }
    }

    pub fn denying(text: &str) -> Self {
        Self { letters: folded(text), text: text.into(), ignores_case: true }
    }

    pub fn matches_all(&self) -> bool {
        self.text.bytes().all(|byte| byte == b'*') && !self.text.is_empty()
    }

    pub fn matches(&self, name: &str) -> bool {
        // Every call passes here for each glob, so the usual name is not copied.
        let must_fold = self.ignores_case && name.bytes().any(|byte| !byte.is_ascii() || byte.is_ascii_uppercase());
        if must_fold { matches(&self.letters, &folded(name)) } else { matches(&self.letters, name) }
    }
}

/// Whether a server might read it as another name: it may trim one, end it at a NUL, or drop half of a surrogate pair.
pub fn is_unclear(name: &str) -> bool {
    let is_odd = |letter: char| letter.is_control() || matches!(letter, '\u{feff}' | '\u{fffd}');
    name.len() > MAX_NAME || name.trim() != name || name.contains(is_odd)
}

/// In lower case, if it is ASCII or one of the letters that case folding maps into ASCII.
pub fn fold(letter: char) -> char {
    match letter {
        'ſ' => 's',
        '\u{212a}' => 'k',
        'ı' | 'İ' => 'i',
        _ => letter.to_ascii_lowercase(),
    }
}

pub fn folded(text: &str) -> String {
    text.chars().map(fold).flat_map(char::to_lowercase).collect()
}

/// For comparing. `str::to_lowercase` tells a final sigma from another, and takes 6 kB of the core to do so.
pub fn lower_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars().flat_map(char::to_lowercase).map(|letter| if letter == 'ς' { 'σ' } else { letter }).collect()
}

/// Refuses what its author may take for a pattern, and would match nothing: a denial must not lapse.
pub fn check_tool_glob(glob: &str) -> Result<(), String> {
    if glob.is_empty() || glob.trim() != glob {
        return Err(format!("the tool glob \"{glob}\" is empty, or has white space around it"));
    }
    if glob.contains(char::is_control) {
        return Err(format!("the tool glob {glob:?} has a control character; put commas between globs"));
    }
    match glob.chars().find(|letter| "[]{}()|^$\\!,'\"".contains(*letter)) {
        Some(letter) => Err(format!("the tool glob {glob} has a {letter}, but only * and ? are patterns")),
        None => Ok(()),
    }
}

fn matches(glob: &str, name: &str) -> bool {
    let (glob, mut in_glob, mut in_name) = (glob.as_bytes(), 0, 0);
    let after_letter = |start: usize| name.ceil_char_boundary(start + 1);
    // Only the latest star is ever given more of the name, so no glob takes exponential time.
    let mut after_star = None;
    while in_name < name.len() {
        match (glob.get(in_glob), after_star) {
            (Some(b'*'), _) if in_glob + 1 == glob.len() => return true,
            (Some(b'*'), _) => {
                in_glob += 1;
                after_star = Some((in_glob, in_name));
            }
            (Some(b'?'), _) => (in_glob, in_name) = (in_glob + 1, after_letter(in_name)),
            (Some(&byte), _) if byte == name.as_bytes()[in_name] => (in_glob, in_name) = (in_glob + 1, in_name + 1),
            (_, Some((resume, taken))) => {
                (in_glob, in_name) = (resume, after_letter(taken));
                after_star = Some((in_glob, in_name));
            }
            (_, None) => return false,
        }
    }
    glob[in_glob..].iter().all(|byte| *byte == b'*')
}
