//! JSON text to nodes.

use compact_str::CompactString;
use jiter::{Jiter, JiterError, Peek};

use crate::extent::Extent;
use crate::node::{Node, Value};
use crate::{Invalid, MAX_DEPTH};

/// Parses one value that starts `base` bytes into its file.
pub(crate) fn parse(json: &[u8], base: usize) -> Result<Node, Invalid> {
    let mut reader = Reader { jiter: Jiter::new(json), base, extent: Extent::default() };
    let node = reader.next_value(0)?;
    reader.jiter.finish().map_err(syntax(base))?;
    Ok(node)
}

/// The length of the JSON value that `text` starts with, if it starts with one.
pub(crate) fn first_value_len(text: &str) -> Option<usize> {
    let mut jiter = Jiter::new(text.as_bytes());
    jiter.next_skip().ok().map(|()| jiter.current_index())
}

/// The values of a file, one at a time; a list at the top gives its items. Ends after an error.
pub(crate) fn documents(text: &str) -> impl Iterator<Item = Result<Node, Invalid>> {
    let mut reader = Reader { jiter: Jiter::new(text.as_bytes()), base: 0, extent: Extent::default() };
    let (mut in_list, mut failed) = (false, false);
    std::iter::from_fn(move || {
        let next = if failed { None } else { reader.next_document(&mut in_list).transpose() };
        failed = !matches!(next, Some(Ok(_)));
        next
    })
}

fn syntax(base: usize) -> impl Fn(JiterError) -> Invalid + Copy {
    move |error| Invalid::new(format!("not valid JSON: {}", error.error_type)).at(base + error.index)
}

struct Reader<'a> {
    jiter: Jiter<'a>,
    base: usize,
    extent: Extent,
}

impl Reader<'_> {
    fn next_document(&mut self, in_list: &mut bool) -> Result<Option<Node>, Invalid> {
        let syntax = syntax(self.base);
        loop {
            let item = if *in_list {
                self.jiter.array_step().map_err(syntax)?
            } else if self.jiter.finish().is_ok() {
                return Ok(None);
            } else if self.jiter.peek().map_err(syntax)? == Peek::Array {
                self.jiter.known_array().map_err(syntax)?
            } else {
                return self.next_value(0).map(Some);
            };
            *in_list = item.is_some();
            if let Some(peek) = item {
                return self.value(peek, 0).map(Some);
            }
        }
    }

    fn next_value(&mut self, depth: usize) -> Result<Node, Invalid> {
        let peek = self.jiter.peek().map_err(syntax(self.base))?;
        self.value(peek, depth)
    }

    fn value(&mut self, peek: Peek, depth: usize) -> Result<Node, Invalid> {
        let (syntax, offset) = (syntax(self.base), self.base + self.jiter.current_index());
        self.extent.enter(offset, depth)?;
        let value = match peek {
            Peek::Array | Peek::Object if depth >= MAX_DEPTH => return Err(Invalid::too_deep(offset)),
            Peek::Null => self.jiter.known_null().map(|()| Value::Null).map_err(syntax)?,
            Peek::True | Peek::False => {
                Value::Plain(if self.jiter.known_bool(peek).map_err(syntax)? { "true" } else { "false" }.into())
            }
            Peek::String => Value::Quoted(self.jiter.known_str().map_err(syntax)?.into()),
            Peek::Array => {
                let (mut items, mut next) = (Vec::new(), self.jiter.known_array().map_err(syntax)?);
                while let Some(peek) = next {
                    items.push(self.value(peek, depth + 1)?);
                    next = self.jiter.array_step().map_err(syntax)?;
                }
                Value::List(items)
            }
            Peek::Object => {
                let mut entries = Vec::new();
                let mut next = self.jiter.known_object().map_err(syntax)?.map(CompactString::from);
                while let Some(key) = next {
                    entries.push((key, self.next_value(depth + 1)?));
                    next = self.jiter.next_key().map_err(syntax)?.map(CompactString::from);
                }
                Value::Map(entries)
            }
            _ => Value::Plain(CompactString::from_utf8_lossy(self.jiter.known_number_bytes(peek).map_err(syntax)?)),
        };
        Ok(Node { value, offset })
    }
}
