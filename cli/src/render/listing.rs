//! What `get`, `describe` and `token` show.

use jiff::Timestamp;
use serde_json::Value;
use usher_input::words::join;
use usher_registry::{Document, DocumentId, HoldKind, Kind, Listed, Token};
use usher_scheduler::Summary;

use super::table::{Cell, Table};
use super::{BOLD, DIM, PLAIN, paint};

pub fn document_table(kind: Kind) -> Table {
    let rest: &[&str] = match kind {
        Kind::Target => &["STATUS", "AVAILABLE", "DEFAULT", "MAX DATA", "QUEUES", "LABELS"],
        Kind::Runner => &["STATE", "BUSY", "KIND", "TRUST", "TRANSPORT", "LABELS"],
        Kind::Enrollment => &["TARGET", "KINDS", "MAX TRUST", "LABELS"],
        _ => &["REVISION", "DETAILS"],
    };
    Table::new(&[&["OWNER", "NAME"], rest].concat())
}

fn identity(id: &DocumentId) -> Vec<Cell> {
    vec![Cell::plain(&id.owner), Cell::new(BOLD, &id.name)]
}

pub fn deleted_row(id: &DocumentId) -> Vec<Cell> {
    identity(id).into_iter().chain([Cell::state("deleted")]).collect()
}

pub fn document_row(item: &Listed) -> Vec<Cell> {
    let is_revoked = item.hold.as_ref().is_some_and(|hold| hold.kind == HoldKind::Revoked);
    let rest = match &item.document {
        Document::Target(target) => vec![
            Cell::state(target.status.as_str()),
            Cell::maybe(item.available.zip(item.runners).map(|(available, all)| format!("{available}/{all}"))),
            Cell::maybe(target.is_default.then_some("yes")),
            Cell::plain(target.max_data_classification.unwrap_or_default()),
            Cell::plain(join(&target.queues, ",")),
            Cell::plain(&target.labels),
        ],
        Document::Runner(runner) => vec![
            Cell::state(if is_revoked { "revoked" } else { runner.state.as_str() }),
            Cell::plain(format!("{}/{}", runner.busy, runner.slots)),
            Cell::plain(runner.runner_kind),
            Cell::plain(runner.trust_tier),
            Cell::plain(runner.transport),
            Cell::plain(&runner.labels),
        ],
        Document::Enrollment(enrollment) => vec![
            Cell::plain(&enrollment.target),
            Cell::plain(join(&enrollment.kinds, ",")),
            Cell::plain(enrollment.max_trust_tier),
            Cell::plain(&enrollment.labels),
        ],
        other => vec![Cell::maybe(item.revision), Cell::plain(gist(other, &item.id))],
    };
    identity(&item.id).into_iter().chain(rest).collect()
}

/// The fields that the other columns do not show, cut to fit a line.
fn gist(document: &Document, id: &DocumentId) -> String {
    const CHARACTERS: usize = 80;
    let Ok(Value::Object(mut fields)) = serde_json::to_value(document) else { return String::new() };
    fields.retain(|key, value| key != "kind" && key != "owner" && value.as_str() != Some(&id.name));
    let text = join(fields.iter().map(|(key, value)| format!("{key}={}", value.to_string().replace('"', ""))), " ");
    text.char_indices().nth(CHARACTERS).map_or_else(|| text.clone(), |(cut, _)| format!("{}…", &text[..cut]))
}

fn facts(facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    let line = |(label, value): (&str, Option<String>)| {
        Some(format!("{} {}\n", paint(DIM, format!("{label:12}")), paint(PLAIN, value?)))
    };
    facts.into_iter().filter_map(line).collect()
}

fn shown(value: &Option<impl ToString>) -> Option<String> {
    value.as_ref().map(ToString::to_string)
}

/// What the server knows about a document, then the document.
pub fn description(item: &Listed) -> String {
    let mut text = format!("{}\n", paint(BOLD, &item.id));
    text += &facts([
        ("revision", shown(&item.revision)),
        ("held", item.hold.as_ref().map(|hold| format!("{} {}; `usher resume` ends that", hold.kind, hold.note))),
        ("runners", item.runners.zip(item.available).map(|(all, available)| format!("{all}, {available} available"))),
        ("enrollment", shown(&item.enrollment)),
    ]);
    let yaml = crate::output::yaml(&item.document).unwrap_or_default();
    text + "\n" + &join(yaml.lines().map(|line| paint(PLAIN, line) + "\n"), "")
}

fn to_the_second(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn invocation_table() -> Table {
    Table::new(&["OWNER", "ID", "STATE", "CAPABILITY", "RUNNER", "ATTEMPTS", "CREATED", "ERROR"])
}

pub fn invocation_row(invocation: &Summary) -> Vec<Cell> {
    vec![
        Cell::plain(&invocation.owner),
        Cell::new(BOLD, &invocation.invocation_id),
        Cell::state(invocation.state.as_str()),
        Cell::plain(&invocation.capability),
        Cell::maybe(
            invocation
                .placement
                .as_ref()
                .filter(|_| invocation.attempts > 0)
                .map(|placed| format!("{}/{}", placed.target, placed.runner)),
        ),
        Cell::plain(invocation.attempts),
        Cell::plain(to_the_second(invocation.created_at)),
        Cell::maybe(invocation.error.as_ref().map(|error| error.code)),
    ]
}

pub fn token_table() -> Table {
    Table::new(&["OWNER", "ID", "NAME", "GRANTS", "SUBJECT", "CREATED", "EXPIRES"])
}

pub fn token_row(token: &Token) -> Vec<Cell> {
    vec![
        Cell::plain(&token.owner),
        Cell::new(BOLD, &token.id),
        Cell::maybe(token.name.as_ref()),
        Cell::plain(
            token.enrollment.as_ref().map_or_else(|| join(&token.roles, ","), |name| format!("enrollment:{name}")),
        ),
        Cell::maybe(token.context.subject.as_ref()),
        Cell::plain(to_the_second(token.created_at)),
        Cell::maybe(token.expires_at.map(to_the_second)),
    ]
}

pub fn token(token: &Token) -> String {
    let fixed = &token.context;
    facts([
        ("id", Some(token.id.to_string())),
        ("name", shown(&token.name)),
        ("owner", Some(token.owner.to_string())),
        ("roles", (!token.roles.is_empty()).then(|| join(&token.roles, ", "))),
        ("enrollment", shown(&token.enrollment)),
        ("subject", shown(&fixed.subject)),
        ("space", shown(&fixed.space)),
        ("environment", shown(&fixed.environment)),
        ("surface", shown(&fixed.surface)),
        ("workflow", shown(&fixed.workflow)),
        ("attributes", fixed.attributes.as_ref().map(|attributes| attributes.as_str().to_owned())),
        ("expires", Some(token.expires_at.map_or_else(|| "never".into(), to_the_second))),
    ])
}
