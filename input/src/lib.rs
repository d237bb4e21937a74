//! Reads YAML and JSON into typed values, the one way Usher does so for files, HTTP bodies and stored records.
//!
//! Text is parsed into a [`Node`] that keeps every scalar as it was typed, and the type being read says what the
//! scalar means: `3.10` is the text `3.10` for a label and a number for a cost. Every refusal is an [`Invalid`]
//! that names the field.
//!
//! ```
//! #[derive(serde::Deserialize, Debug)]
//! #[serde(deny_unknown_fields)]
//! struct Image { python: String }
//!
//! let image: Image = usher_input::from_yaml("python: 3.10")?;
//! assert_eq!(image.python, "3.10");
//!
//! let refusal = usher_input::from_yaml::<Image>("pyhton: 3.10").unwrap_err();
//! assert!(refusal.message.contains(r#"did you mean "python"?"#));
//! # Ok::<(), usher_input::Invalid>(())
//! ```

mod decode;
mod extent;
mod invalid;
mod json;
mod macros;
mod node;
mod payload;
mod source;
pub mod words;
mod yaml;

pub use invalid::Invalid;
pub use node::Node;
pub use payload::Payload;
pub use source::{Format, Located, Source};

use serde::de::DeserializeOwned;

#[doc(hidden)]
pub mod for_macros {
    pub use crate::macros::parse_text;
    pub use {compact_str, schemars, serde};
}

/// How deep lists and maps may nest.
pub const MAX_DEPTH: usize = 64;

/// The most values in one document. Parsed, each takes 32 bytes or more, however short its text.
pub const MAX_VALUES: usize = 1_000_000;

/// The largest document in a file.
pub const MAX_DOCUMENT_BYTES: usize = 32 << 20;

/// The largest file that is read.
pub const MAX_FILE_BYTES: usize = 256 << 20;

/// Reads one JSON value.
pub fn from_json<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> Result<T, Invalid> {
    Node::from_json(json.as_ref())?.decode()
}

/// Reads exactly one YAML (or JSON) map.
pub fn from_yaml<T: DeserializeOwned>(yaml: &str) -> Result<T, Invalid> {
    let mut documents = yaml::Documents::new(yaml);
    match (documents.next().transpose()?, documents.next().transpose()?) {
        (Some(only), None) => only.decode(),
        _ => Err(Invalid::new("expected exactly one document")),
    }
}
