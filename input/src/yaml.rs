//! YAML events to nodes.

use std::collections::{HashMap, HashSet};

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput};

use crate::extent::Extent;
use crate::node::{Entry, Node, Value};
use crate::words::quoted;
use crate::{Invalid, MAX_DEPTH};

/// Anchors and aliases may copy this many bytes of nodes, plus `COPY_BYTES_PER_BYTE` for each byte of the file.
const COPY_BYTES: usize = 16 << 20;
const COPY_BYTES_PER_BYTE: usize = 16;

/// The documents of a file, one at a time; a list at the top gives its items, and an empty document nothing.
/// Ends after an error.
pub(crate) struct Documents<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    copy_budget: usize,
    extent: Extent,
    ended: bool,
    in_list: bool,
}

impl<'a> Documents<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self {
            parser: Parser::new_from_str(text),
            anchors: HashMap::new(),
            copy_budget: COPY_BYTES + COPY_BYTES_PER_BYTE * text.len(),
            extent: Extent::default(),
            ended: false,
            in_list: false,
        }
    }

    fn event(&mut self) -> Result<(Event<'a>, usize), Invalid> {
        let (event, span) =
            self.parser.next().ok_or_else(|| Invalid::new("the YAML ends too soon"))?.map_err(syntax)?;
        let offset = span.start.byte_offset().unwrap_or_default();
        match event.tag() {
            // An unquoted `!spot` is a tag on an empty value. Reading it as that would drop a constraint.
            Some(tag) if !tag.is_yaml_core_schema() => {
                let message = format!("YAML reads {} as a tag; put the whole value in quotes", quoted(&tag.original()));
                Err(Invalid::new(message).at(span.tag_start.and_then(|start| start.byte_offset()).unwrap_or(offset)))
            }
            _ => Ok((event, offset)),
        }
    }

    fn next_document(&mut self) -> Result<Option<Node>, Invalid> {
        loop {
            match self.event()? {
                (Event::StreamEnd { .. }, _) => return Ok(None),
                (Event::SequenceStart { .. }, _) if !self.in_list => self.in_list = true,
                (Event::SequenceEnd { .. }, _) => self.in_list = false,
                (event, offset) if event.is_node() => match self.node(event, offset, 0)? {
                    Node { value: Value::Null, .. } => {}
                    node => return Ok(Some(node)),
                },
                _ => {}
            }
        }
    }

    fn node(&mut self, event: Event<'a>, offset: usize, depth: usize) -> Result<Node, Invalid> {
        self.extent.enter(offset, depth)?;
        let anchor = event.anchor_id().filter(|&id| id != 0);
        let value = match event {
            Event::SequenceStart { .. } | Event::MappingStart { .. } if depth >= MAX_DEPTH => {
                return Err(Invalid::too_deep(offset));
            }
            Event::Scalar { value, style, tag, .. } => {
                let is_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                match (style, value.as_ref()) {
                    (ScalarStyle::Plain { .. }, "" | "~" | "null" | "Null" | "NULL") if !is_text => Value::Null,
                    (ScalarStyle::Plain { .. }, text) if !is_text => Value::Plain(text.into()),
                    (_, text) => Value::Quoted(text.into()),
                }
            }
            Event::SequenceStart { .. } => {
                let mut items = Vec::new();
                while let Some(item) = self.child(depth)? {
                    items.push(item);
                }
                Value::List(items)
            }
            Event::MappingStart { .. } => Value::Map(self.entries(depth)?),
            Event::Alias { anchor_id, .. } => {
                let unknown = || Invalid::new("this alias names no finished value inside a document").at(offset);
                let original = self.anchors.get(&anchor_id).ok_or_else(unknown)?;
                let before = self.copy_budget;
                charge(&mut self.copy_budget, original, depth).map_err(|invalid| invalid.at(offset))?;
                self.extent.add((before - self.copy_budget) / size_of::<Node>())?;
                original.value.clone()
            }
            _ => return Err(Invalid::new("expected a value").at(offset)),
        };
        let node = Node { value, offset };
        if let Some(id) = anchor {
            charge(&mut self.copy_budget, &node, 0).map_err(|invalid| invalid.at(offset))?;
            self.anchors.insert(id, node.clone());
        }
        Ok(node)
    }

    fn child(&mut self, depth: usize) -> Result<Option<Node>, Invalid> {
        match self.event()? {
            (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => Ok(None),
            (event, offset) => self.node(event, offset, depth + 1).map(Some),
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Invalid> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        while let Some(key) = self.child(depth)? {
            let value = self.child(depth)?.map_or(Value::Null, |node| node.value);
            match key.value {
                Value::Plain(name) if name == "<<" => merge_sources(value, &mut merged, key.offset)?,
                Value::Plain(name) | Value::Quoted(name) => entries.push((name, Node { value, offset: key.offset })),
                _ => return Err(key.mismatch("text as a key (put it in quotes)").at(key.offset)),
            }
        }
        if !merged.is_empty() {
            let mut present: HashSet<_> = entries.iter().map(|(name, _)| name.clone()).collect();
            entries.extend(merged.into_iter().filter(|(name, _)| present.insert(name.clone())));
        }
        Ok(entries)
    }
}

impl Iterator for Documents<'_> {
    type Item = Result<Node, Invalid>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = if self.ended { None } else { self.next_document().transpose() };
        self.ended = !matches!(next, Some(Ok(_)));
        next
    }
}

fn syntax(error: ScanError) -> Invalid {
    let offset = error.marker().byte_offset().unwrap_or_default();
    match error.kind() {
        // The parser looks ahead, and so can meet its own limit first.
        ErrorKind::RecursionLimitExceeded => Invalid::too_deep(offset),
        _ => Invalid::new(format!("not valid YAML: {}", crate::words::printable(&error.info()))).at(offset),
    }
}

fn merge_sources(value: Value, merged: &mut Vec<Entry>, offset: usize) -> Result<(), Invalid> {
    match value {
        Value::Map(entries) => {
            crate::node::refuse_repeated_keys(&entries).map_err(|invalid| invalid.at(offset))?;
            merged.extend(entries);
            Ok(())
        }
        Value::List(items) => items.into_iter().try_for_each(|item| merge_sources(item.value, merged, offset)),
        _ => Err(Invalid::new("\"<<\" merges a map or a list of maps").at(offset)),
    }
}

/// Pays for a copy of `node` placed at `depth`, before the copy is made.
fn charge(budget: &mut usize, node: &Node, depth: usize) -> Result<(), Invalid> {
    let text_bytes = match &node.value {
        Value::List(_) | Value::Map(_) if depth >= MAX_DEPTH => return Err(Invalid::too_deep(node.offset)),
        Value::Null => 0,
        Value::Plain(text) | Value::Quoted(text) => text.len(),
        Value::List(items) => items.iter().try_for_each(|item| charge(budget, item, depth + 1)).map(|()| 0)?,
        Value::Map(entries) => {
            entries.iter().try_for_each(|(_, value)| charge(budget, value, depth + 1))?;
            entries.iter().map(|(key, _)| key.len()).sum()
        }
    };
    *budget = budget.checked_sub(size_of::<Node>() + text_bytes).ok_or_else(|| {
        Invalid::new(format!(
            "YAML aliases expand past the limit of {} MiB plus {COPY_BYTES_PER_BYTE} times the file's size; \
             write the values out",
            COPY_BYTES >> 20
        ))
    })?;
    Ok(())
}
