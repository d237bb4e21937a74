//! Rows in aligned columns.

use anstyle::Style;
use usher_input::words::printable;

use super::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, WIDEST_COLUMN};

pub struct Cell(Style, String);

impl Cell {
    pub fn new(style: Style, text: impl ToString) -> Self {
        let text = text.to_string();
        if text.is_empty() { Self(DIM, "-".into()) } else { Self(style, printable(&text)) }
    }

    pub fn plain(text: impl ToString) -> Self {
        Self::new(PLAIN, text)
    }

    pub fn maybe(text: Option<impl ToString>) -> Self {
        Self::plain(text.map_or_default(|text| text.to_string()))
    }

    /// A state, coloured by whether it is good news.
    pub fn state(word: &str) -> Self {
        Self::new(state_style(word), word)
    }
}

pub fn state_style(word: &str) -> Style {
    match word {
        "active" | "ready" | "running" | "succeeded" | "created" => GOOD,
        "draining" | "provisioning" | "queued" | "awaiting-approval" | "changed" => WARN,
        "unchanged" => DIM,
        _ => BAD,
    }
}

/// Takes its rows in portions, so that a long list is never held whole. Columns only ever widen.
pub struct Table {
    headings: Option<Vec<Cell>>,
    widths: Vec<usize>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        let cells = headings.iter().map(|heading| Cell::new(BOLD, heading)).collect();
        Self { headings: Some(cells), widths: vec![0; headings.len()] }
    }

    /// The lines of `rows`, after the headings if these are the first.
    pub fn lines(&mut self, rows: impl IntoIterator<Item = Vec<Cell>>) -> String {
        let mut rows: Vec<_> = rows.into_iter().collect();
        if let Some(headings) = self.headings.take_if(|_| !rows.is_empty()) {
            rows.insert(0, headings);
        }
        for row in &rows {
            for (width, Cell(_, text)) in self.widths.iter_mut().zip(row) {
                *width = text.chars().count().min(WIDEST_COLUMN).max(*width);
            }
        }
        let mut lines = String::new();
        for row in &rows {
            let mut gap = 0;
            for (width, Cell(style, text)) in self.widths.iter().zip(row) {
                lines += &format!("{:gap$}{style}{text}{style:#}", "");
                gap = width.saturating_sub(text.chars().count()) + 2;
            }
            lines.push('\n');
        }
        lines
    }
}
