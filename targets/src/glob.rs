//! Patterns over capabilities.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::HashMap;
use usher_input::checked_text;

checked_text! {
    /// `*` matches any run of characters, everything else is literal, and both ends are anchored.
    pub struct Glob, crate::names::capability_text, {"type": "string", "pattern": "^[!-~]{1,256}$", "examples": ["ml:*"]}
}

impl Glob {
    /// The glob `*`.
    pub fn everything() -> Self {
        Self(CompactString::const_new("*"))
    }

    /// Whether the glob has no `*`, and so names one capability.
    pub fn is_exact(&self) -> bool {
        !self.0.contains('*')
    }

    pub fn matches(&self, text: &str) -> bool {
        let Some(star) = self.0.bytes().position(|byte| byte == b'*') else { return self.0 == text };
        let (prefix, pattern) = (&self.0[..star], &self.0[star + 1..]);
        if pattern.is_empty() {
            return text.starts_with(prefix);
        }
        let (middle, suffix) = pattern.rsplit_once('*').unwrap_or(("", pattern));
        let between = text.strip_circumfix(prefix, suffix);
        // The earliest match of each literal leaves the most room for the next, so there is no backtracking.
        let mut literals = middle.split('*').filter(|literal| !literal.is_empty());
        between.is_some_and(|rest| literals.try_fold(rest, |rest, literal| Some(rest.split_once(literal)?.1)).is_some())
    }

    /// Whether this glob matches everything that `other` does: a `*` of `other` can only be covered by a `*`.
    pub fn covers(&self, other: &Glob) -> bool {
        self.matches(other.as_str())
    }

    /// The longest literal run, and where in a text it must be.
    fn anchor(&self) -> (Place, &str) {
        let last = self.0.matches('*').count();
        let runs = self.0.split('*').enumerate().map(|(index, run)| match index {
            0 => (Place::Start, run),
            _ if index == last => (Place::End, run),
            _ => (Place::Anywhere, run),
        });
        runs.min_by_key(|(_, run)| std::cmp::Reverse(run.len())).unwrap_or((Place::Start, ""))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Start,
    End,
    Anywhere,
}

/// Values filed under globs, found by a text that the globs match.
///
/// Each glob is filed by its longest literal run, so a lookup costs a probe for each distinct run length and
/// tests only the globs whose run is in the text.
#[derive(Debug, Clone)]
pub struct GlobIndex<T> {
    runs: BTreeMap<(Place, usize), HashMap<CompactString, Filed<T>>>,
}

type Filed<T> = Vec<(Glob, T)>;

impl<T> Default for GlobIndex<T> {
    fn default() -> Self {
        Self { runs: BTreeMap::new() }
    }
}

impl<T: Default> GlobIndex<T> {
    /// The value under `glob`, made if there is none.
    pub fn entry(&mut self, glob: &Glob) -> &mut T {
        let (place, run) = glob.anchor();
        let filed = self.runs.entry((place, run.len())).or_default().entry(run.into()).or_default();
        let index = filed.binary_search_by(|(held, _)| held.cmp(glob)).unwrap_or_else(|index| {
            filed.reserve_exact(usize::from(filed.is_empty()));
            filed.insert(index, (glob.clone(), T::default()));
            index
        });
        &mut filed[index].1
    }

    pub fn remove(&mut self, glob: &Glob) {
        let (place, run) = glob.anchor();
        let Some(runs) = self.runs.get_mut(&(place, run.len())) else { return };
        let Some(filed) = runs.get_mut(run) else { return };
        filed.retain(|(held, _)| held != glob);
        if filed.is_empty() {
            runs.remove(run);
        }
        if runs.is_empty() {
            self.runs.remove(&(place, run.len()));
        }
    }

    /// Calls `visit` with the value of each glob that matches `text`, once each.
    pub fn visit_matches<'a>(&'a self, text: &str, mut visit: impl FnMut(&'a T)) {
        for (&(place, len), runs) in &self.runs {
            let Some(last) = text.len().checked_sub(len) else { continue };
            let starts = match place {
                Place::Start => 0..=0,
                Place::End => last..=last,
                Place::Anywhere => 0..=last,
            };
            for (start, run) in starts.filter_map(|start| Some((start, text.get(start..start + len)?))) {
                let Some(filed) = runs.get(run) else { continue };
                if place != Place::Anywhere || text.find(run) == Some(start) {
                    filed.iter().filter(|(glob, _)| glob.matches(text)).for_each(|(_, value)| visit(value));
                }
            }
        }
    }
}
