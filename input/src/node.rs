use std::collections::HashSet;

use compact_str::CompactString;
use serde::de::DeserializeOwned;

use crate::Invalid;
use crate::words::quoted;

/// A parsed value that still knows how it was typed and where.
#[derive(Debug, Clone)]
pub struct Node {
    pub(crate) value: Value,
    /// For a map's entry this is the offset of its key, which is the line a person looks for.
    pub(crate) offset: usize,
}

#[derive(Debug, Clone)]
pub(crate) enum Value {
    Null,
    /// Unquoted: a number, a boolean or text, as the reader wishes.
    Plain(CompactString),
    Quoted(CompactString),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

pub(crate) type Entry = (CompactString, Node);

impl Node {
    /// Parses exactly one JSON value.
    pub fn from_json(json: &[u8]) -> Result<Self, Invalid> {
        crate::json::parse(json, 0)
    }

    /// Reads the node as a `T`. A `null` field counts as left out.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        T::deserialize(self).map_err(|invalid| self.place(invalid))
    }

    /// Removes the field `key` from a map and reads it, so that it can choose the type of the rest.
    pub fn take<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<T, Invalid> {
        let Value::Map(entries) = &mut self.value else {
            return Err(self.mismatch("a map of fields").at(self.offset));
        };
        match entries.iter().position(|(name, _)| name == key) {
            Some(index) => entries.remove(index).1.decode().map_err(|invalid| invalid.under(key)),
            None => {
                let near = entries.iter().find(|(name, _)| crate::words::likely(name, [key]).is_some());
                let invalid = match near {
                    Some((name, _)) => {
                        Invalid::new(format!("unknown field {}; did you mean \"{key}\"?", quoted(name))).under(name)
                    }
                    None => serde::de::Error::missing_field(key),
                };
                Err(self.place(invalid))
            }
        }
    }

    /// Adds text fields to a map, such as a URL's parameters to a body. One that is there already is then given twice.
    pub fn with_fields(mut self, fields: impl IntoIterator<Item = (String, String)>) -> Self {
        if let Value::Map(entries) = &mut self.value {
            entries.extend(
                fields
                    .into_iter()
                    .map(|(key, text)| (key.into(), Self { value: Value::Quoted(text.into()), offset: 0 })),
            );
        }
        self
    }

    /// The byte of the source at which the node starts.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Points `invalid` at its field, or at the nearest enclosing one that is there.
    pub fn place(&self, invalid: Invalid) -> Invalid {
        let offset = self.find(&invalid.field).offset;
        invalid.at(offset)
    }

    fn find(&self, path: &str) -> &Self {
        let child = match &self.value {
            Value::List(items) => path
                .strip_prefix('[')
                .and_then(|rest| rest.split_once(']'))
                .and_then(|(index, rest)| Some((items.get(index.parse::<usize>().ok()?)?, rest))),
            // Keys may hold dots, so the longest key that fits wins; of two equal keys, the later.
            Value::Map(entries) => entries
                .iter()
                .filter_map(|(key, node)| Some((node, path.strip_prefix(key.as_str())?)))
                .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
                .max_by_key(|(_, rest)| path.len() - rest.len()),
            _ => None,
        };
        child.map_or(self, |(node, rest)| node.find(rest.trim_prefix('.')))
    }

    pub(crate) fn mismatch(&self, expected: &str) -> Invalid {
        let found = match &self.value {
            Value::Null => "no value".to_owned(),
            Value::Plain(text) | Value::Quoted(text) => quoted(text),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        };
        Invalid::new(format!("expected {expected}, found {found}"))
    }
}

/// Readers disagree on which of two equal keys counts, so neither may.
pub(crate) fn refuse_repeated_keys(entries: &[Entry]) -> Result<(), Invalid> {
    let repeated = if entries.len() <= 16 {
        let mut earlier = entries.iter().enumerate();
        earlier.find(|(index, (key, _))| entries[..*index].iter().any(|(other, _)| other == key)).map(|found| found.1)
    } else {
        let mut seen = HashSet::with_capacity(entries.len());
        entries.iter().find(|(key, _)| !seen.insert(key))
    };
    match repeated {
        Some((key, _)) => Err(Invalid::new(format!("{} is given twice; keep one", quoted(key))).under(key)),
        None => Ok(()),
    }
}
