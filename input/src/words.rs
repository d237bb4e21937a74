//! Pieces of messages: quoting users' text, and guessing what was meant.

/// Users' text for a message: in quotes, control characters escaped, and cut when long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((cut, _)) => format!("{:?}…", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// Users' text for a terminal or a log line: control and direction-changing characters are shown as escapes.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// The number of typing slips between two words, if it is small enough for one to be a misspelling of the other.
pub fn slips(typed: &str, known: &str) -> Option<usize> {
    let allowed = match typed.len().max(known.len()) {
        0..=2 => 0,
        3..=6 => 1,
        7..=14 => 2,
        _ => 3,
    };
    if typed.len().abs_diff(known.len()) > allowed {
        return None;
    }
    Some(strsim::osa_distance(typed, known)).filter(|&distance| distance <= allowed)
}

/// The known word that `typed` most likely means, whatever its letter case and separators.
pub fn likely<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let bare = |word: &str| word.to_ascii_lowercase().replace(['-', '_', ' '], "");
    let typed = bare(typed);
    let distance = |word: &str| {
        let word = bare(word);
        let part_of_it = typed.len() >= 4 && (word.contains(&typed) || typed.starts_with(&word));
        slips(&typed, &word).or(part_of_it.then_some(4))
    };
    known.into_iter().filter_map(|word| Some((distance(word)?, word))).min_by_key(|found| found.0).map(|found| found.1)
}

/// The end of a refusal: the likely spelling, then everything allowed.
pub fn choices(typed: &str, allowed: &[&str]) -> String {
    let guess = likely(typed, allowed.iter().copied()).map(|word| format!("did you mean \"{word}\"? "));
    let list = if allowed.is_empty() { "none".to_owned() } else { allowed.join(", ") };
    format!("{}allowed: {list}", guess.unwrap_or_default())
}

/// `1 runner`, `2 runners`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The items, separated by `separator`.
pub fn join<T: std::fmt::Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    use std::fmt::Write;
    let mut text = String::new();
    for (index, item) in items.into_iter().enumerate() {
        let _ = write!(text, "{}{item}", if index == 0 { "" } else { separator });
    }
    text
}

/// The end of `text`, in at most `bytes`.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}
