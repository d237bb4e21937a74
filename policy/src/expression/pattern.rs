//! Regular expressions, and the memory that they may take.

use std::any::Any;

use cel::common::types::{DYN_TYPE, Type};
use cel::common::value::{StaticVal, Val};
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};
use usher_input::Invalid;
use usher_input::words::{printable, quoted};

/// A pattern counts as the first of these that it fits in. Seven bytes of text can need the last.
const SIZES: [usize; 3] = [8 << 10, 128 << 10, 1 << 20];
const ORG_BYTES: usize = 64 << 20;

/// Refuses more patterns than one org may have. Compiling them holds up the writer.
pub(crate) fn check_pattern_bytes(bytes: usize) -> Result<(), Invalid> {
    if bytes > ORG_BYTES {
        return Err(Invalid::new(format!(
            "the org's regular expressions would pass the limit of {} MiB compiled; \
             write [A-Za-z0-9_] and [0-9] in place of \\w and \\d, which cover all of Unicode",
            ORG_BYTES >> 20
        )));
    }
    Ok(())
}

/// A regular expression as a CEL value.
#[derive(Debug, Clone)]
pub(super) struct Pattern {
    pub regex: Regex,
    /// How many places in the pattern a search may have to track at once.
    pub width: usize,
    pub bytes: usize,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, Invalid> {
        fn width(hir: &Hir) -> usize {
            let inner = hir.kind().subs().iter().map(width).fold(1, usize::saturating_add);
            match hir.kind() {
                HirKind::Repetition(times) => inner.saturating_mul(times.max.unwrap_or(times.min).max(1) as usize),
                HirKind::Literal(literal) => literal.0.len(),
                _ => inner,
            }
        }
        let refuse = |error: &dyn std::error::Error| {
            let cause = printable(error.to_string().lines().last().unwrap_or_default());
            Invalid::new(format!("{} is not a usable regular expression: {cause}", quoted(text)))
        };
        let within =
            |bytes| RegexBuilder::new(text).size_limit(bytes).nest_limit(32).build().map(|regex| (regex, bytes));
        let [small, usual, large] = SIZES;
        let (regex, bytes) =
            within(small).or_else(|_| within(usual)).or_else(|_| within(large)).map_err(|e| refuse(&e))?;
        Ok(Self { regex, bytes, width: width(&regex_syntax::parse(text).map_err(|e| refuse(&e))?) })
    }
}

impl StaticVal for Pattern {}

impl Val for Pattern {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}
