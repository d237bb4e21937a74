use std::fmt::Display;

use crate::words::{choices, quoted};

/// Why input was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", if field.is_empty() { String::new() } else { format!("`{field}`: ") })]
pub struct Invalid {
    /// The path of the field, such as `decision.obligations[0].kind`. Empty for the whole document.
    pub field: String,
    /// The cause and the way out. Users' text in it is quoted and escaped.
    pub message: String,
    /// The byte of the source where the fault is, when known.
    pub offset: Option<usize>,
}

impl Invalid {
    pub fn new(message: impl Into<String>) -> Self {
        Self { field: String::new(), message: message.into(), offset: None }
    }

    /// A fault in `field`, which is a path relative to the value being checked.
    pub fn field(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), ..Self::new(message) }
    }

    /// The same fault, seen from the map that holds it under `key`.
    pub fn under(self, key: &str) -> Self {
        self.prefixed(key.chars().take(320).flat_map(char::escape_debug).collect())
    }

    /// The same fault, seen from the list that holds it.
    pub fn in_item(self, index: usize) -> Self {
        self.prefixed(format!("[{index}]"))
    }

    fn prefixed(mut self, mut path: String) -> Self {
        if !self.field.is_empty() && !self.field.starts_with('[') {
            path.push('.');
        }
        self.field.insert_str(0, &path);
        self
    }

    pub(crate) fn at(mut self, offset: usize) -> Self {
        self.offset.get_or_insert(offset);
        self
    }

    pub(crate) fn too_deep(offset: usize) -> Self {
        Self::new(format!("lists and maps nest deeper than the limit of {}", crate::MAX_DEPTH)).at(offset)
    }
}

impl serde::de::Error for Invalid {
    /// Serde hands on a nested `Invalid` as its text only, so the path is read back from that.
    fn custom<T: Display>(message: T) -> Self {
        let text = message.to_string();
        match text.strip_prefix('`').and_then(|rest| rest.split_once("`: ")) {
            Some((field, message)) => Self::field(field, message),
            None => Self::new(text),
        }
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("unknown field {}; {}", quoted(field), choices(field, expected))).under(field)
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("unknown value {}; {}", quoted(variant), choices(variant, expected)))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::field(field, format!("the required field \"{field}\" is missing"))
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::field(field, format!("\"{field}\" is given twice; keep one"))
    }
}
