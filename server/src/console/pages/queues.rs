//! Work and slots by queue, for the Overview and Fleet pages.

use maud::{Html, html};
use usher_diagnostics::QueueDemand;
use usher_proto::calls::Demand;
use usher_routing::Failure;
use usher_targets::TargetId;

use super::fleet::machine_link;
use crate::console::parts::{bar, number, span};
use crate::console::visit::Visit;

pub(super) async fn of_targets(visit: &Visit, targets: &[TargetId]) -> Result<Html, Failure> {
    let mut rows = visit.call(Demand { owner: None }).await?.queues;
    rows.retain(|row| targets.iter().any(|id| id.owner == row.owner && id.slug == row.target));
    Ok(html! { @if !rows.is_empty() { section.card #queues { h2 { "Queues" } (table(visit, &rows)) } } })
}

pub(super) fn table(visit: &Visit, rows: &[QueueDemand]) -> Html {
    html! {
        table.rows {
            thead { tr {
                th { "Queue" }
                th { "Busy slots" }
                th.num title="Invocations whose runners are all busy" { "Queued" }
                th.num title="Invocations with no available runner" { "No runner" }
                th.num { "Oldest" }
            } }
            tbody { @for row in rows {
                @let slots = row.busy_slots + row.free_slots;
                tr {
                    th scope="row" { (machine_link(visit, &row.owner, &row.target, None)) span.id.dim { "::" (row.queue) } }
                    td.gauge data-label="busy" { (bar(row.busy_slots, 0, slots)) (number(row.busy_slots)) " of " (number(slots)) }
                    td.num.warn[row.queued > 0] data-label="queued" { (number(row.queued)) }
                    td.num.bad[row.waiting > 0] data-label="no runner" { (number(row.waiting)) }
                    td.num data-label="oldest" { @if row.queued + row.waiting > 0 { (span(row.oldest_wait_seconds)) } }
                }
            } }
        }
    }
}
