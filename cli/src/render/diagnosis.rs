//! Why no runner qualifies, and what to do.

use usher_input::words::count;
use usher_routing::{ConstraintName, Diagnosis, NearMiss};

use super::{ACCENT, DIM, GOOD, PLAIN, WARN, column_width, funnel, pad, paint, title};

pub(super) fn diagnosis(diagnosis: &Diagnosis) -> String {
    let conflict = diagnosis.conflict().map_or_default(|sentence| format!("\n  {}\n", paint(WARN, sentence)));
    [funnel::funnel(&diagnosis.funnel), conflict, nearest(&diagnosis.nearest), advice(diagnosis)].concat()
}

fn nearest(nearest: &[NearMiss]) -> String {
    let name = |near: &NearMiss| format!("{}/{}/{}", near.owner, near.target, near.runner);
    let width = column_width(nearest.iter().map(name));
    let mut text = if nearest.is_empty() { String::new() } else { title("Nearest runners") };
    for near in nearest {
        let mut label = name(near);
        for miss in &near.failed {
            let failing = match miss.step.constraint {
                ConstraintName::Available => paint(GOOD, format!("unavailable: {}", miss.has)),
                _ => format!(
                    "{} {}",
                    paint(PLAIN, format!("has {}", miss.has)),
                    paint(DIM, format!("(fails {})", miss.step))
                ),
            };
            text += &format!("  {}  {failing}\n", paint(ACCENT, pad(std::mem::take(&mut label), width)));
        }
    }
    text
}

fn advice(diagnosis: &Diagnosis) -> String {
    let mut text = title("What to do");
    for (suggestion, number) in diagnosis.suggestions.iter().zip(1..) {
        let effect = paint(GOOD, format!("{} would qualify", count(suggestion.runners, "runner")));
        text += &format!("  {number}. {} → {effect}\n", paint(PLAIN, &suggestion.message));
    }
    let style = if diagnosis.is_contradictory() { WARN } else { DIM };
    text + &format!("  {}\n", paint(style, diagnosis.outlook()))
}
