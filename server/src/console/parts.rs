//! Small pieces that several pages use. `maud` escapes all that is spliced in; nothing here opts out of that.

use std::fmt::Display;

use jiff::Timestamp;
use maud::{Html, html};
use usher_input::Payload;
use usher_input::words::printable;
use usher_scheduler::State;
use usher_targets::{Labels, Owner};

use super::INVOCATION;

/// Larger JSON is shown as it came, since indenting can multiply its size by its depth.
const INDENTED_BYTES: usize = 16 << 10;

/// Empty values are left out.
pub(super) fn query(fields: &[(&str, &str)]) -> String {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}

pub(super) fn link(path: &str, fields: &[(&str, &str)]) -> String {
    match query(fields) {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

pub(super) fn story_path(owner: &Owner, id: &str) -> String {
    link(INVOCATION, &[("id", id), ("owner", owner.as_str())])
}

pub(super) fn story_link(owner: &Owner, id: &str) -> Html {
    html! { a.id href=(story_path(owner, id)) { (id) } }
}

/// Users' text, with the characters that hide or reorder other text made visible.
pub(super) fn plain(text: impl Display) -> String {
    printable(&text.to_string())
}

/// `1,523`.
pub(super) fn number(value: impl Display) -> String {
    let mut digits = value.to_string();
    for at in (1..=digits.len().saturating_sub(3)).rev().step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

pub(super) fn span(seconds: f64) -> String {
    match seconds.abs() {
        s if s < 1.0 => format!("{:.0} ms", s * 1000.0),
        s if s < 100.0 => format!("{s:.0} s"),
        s if s < 6000.0 => format!("{:.0} min", s / 60.0),
        s if s < 172_800.0 => format!("{:.0} h", s / 3600.0),
        s => format!("{:.0} days", s / 86_400.0),
    }
}

/// `3 min ago` or `in 1 h`, with the exact time as its title.
pub(super) fn when(time: Timestamp) -> Html {
    let words = match Timestamp::now().duration_since(time).as_secs_f64() {
        ago if ago.abs() < 1.0 => "now".to_owned(),
        ago if ago > 0.0 => format!("{} ago", span(ago)),
        ahead => format!("in {}", span(ahead)),
    };
    html! { time datetime=(format!("{time:.3}")) title=(format!("{time:.0}")) { (words) } }
}

/// A word in a colour: `good`, `warn`, `bad`, `busy` or `quiet`.
pub(super) fn badge(tone: &str, word: impl Display) -> Html {
    html! { span.badge.(tone) { (word) } }
}

pub(super) fn tone(state: State) -> &'static str {
    match state {
        State::Succeeded => "good",
        State::AwaitingApproval | State::Queued => "warn",
        State::Running => "busy",
        State::Failed | State::Denied => "bad",
        State::Cancelled => "quiet",
    }
}

/// `part` of `total`, then up to `ghost` in a lighter shade. SVG, because the content security policy allows no
/// inline widths. One in thousands still shows, and so does one missing.
pub(super) fn bar(part: u64, ghost: u64, total: u64) -> Html {
    let share =
        |count: u64| if count == 0 { 0.0 } else { (100.0 * count as f64 / total.max(1) as f64).clamp(1.5, 100.0) };
    let solid = if part > 0 && part < ghost { share(part).min(share(ghost) - 0.75) } else { share(part) };
    html! {
        svg.bar aria-hidden="true" {
            rect.ghost width=(format!("{:.1}%", share(ghost))) height="100%" {}
            rect.solid width=(format!("{solid:.1}%")) height="100%" {}
        }
    }
}

/// Each label leads to `search` with it as the selector.
pub(super) fn labels(labels: &Labels, search: impl Fn(&str) -> String) -> Html {
    html! {
        @for (key, value) in labels.iter() {
            @let term = format!("{key}={value}");
            a.chip href=(search(&term)) tabindex="-1" { (term) } " "
        }
    }
}

/// Names and values. A row with no value is left out.
pub(super) fn facts<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> Html {
    html! { @for (name, value) in rows { @if !value.is_empty() { dt { (name) } dd { (plain(value)) } } } }
}

pub(super) fn empty(words: impl maud::ToHtml) -> Html {
    html! { p.empty { (words) } }
}

/// The script shows it, and keeps the parts marked `data-live` fresh.
pub(super) fn live_switch() -> Html {
    html! { button #live type="button" hidden title="Pause or resume refreshing" { "Live" } }
}

/// All of it. It is indented as text, because parsing it would round long numbers.
pub(super) fn json(payload: &Payload) -> Html {
    let text = payload.as_str();
    let text = if text.len() <= INDENTED_BYTES { indented(text) } else { text.to_owned() };
    html! { pre.data tabindex="0" { @for line in text.lines() { (printable(line)) "\n" } } }
}

fn indented(json: &str) -> String {
    let (mut text, mut depth, mut in_string, mut is_escaped, mut last) = (String::new(), 0usize, false, false, ' ');
    for character in json.chars() {
        if in_string {
            (in_string, is_escaped) = (is_escaped || character != '"', !is_escaped && character == '\\');
        } else if character.is_whitespace() {
            continue;
        } else {
            let (opened, closes) = (matches!(last, '{' | '['), matches!(character, '}' | ']'));
            depth = (depth + usize::from(opened)).saturating_sub(closes.into());
            if opened != closes || last == ',' {
                text += &format!("\n{}", "  ".repeat(depth));
            } else if last == ':' {
                text.push(' ');
            }
            (in_string, last) = (character == '"', character);
        }
        text.push(character);
    }
    text
}

pub(super) fn yaml(value: &impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| serde_saphyr::to_string(&value).ok()).unwrap_or_default()
}
