//! Which calls a `scope` or an `except` takes in.

use compact_str::{CompactString, ToCompactString};
use foldhash::HashSet;
use smallvec::SmallVec;
use usher_routing::Text;
use usher_targets::Glob;

use crate::call::Call;
use crate::documents::{CapabilityFacts, Scope};
use crate::grants::ByCapability;
use crate::layer::{LOWEST, level_of};

/// A field of a scope that lists plain words. The most selective come first, as a policy is indexed by its first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Field {
    Subjects,
    Workflows,
    Steps,
    Tenants,
    Tags,
    Surfaces,
    Environments,
    SideEffects,
    Risks,
}

/// What a call has for a field. `None` is unknown.
pub(crate) type Words<'a> = Option<SmallVec<&'a str, 8>>;

impl Field {
    /// `level` limits whose word counts, on the subject's groups and roles and on the capability.
    pub fn of<'a, C>(self, call: &Call<'a, C>, level: usize) -> Words<'a> {
        let (context, names) = (call.setting.context, call.setting.names);
        let one = |text: &'a Option<Text>| text.as_ref().map(|text| [text.as_str()].into());
        match self {
            Self::Subjects => context.subject.as_ref().map(|_| call.setting.principals(level).collect()),
            Self::Workflows | Self::Steps if context.workflow.is_none() => Some(SmallVec::new()),
            Self::Workflows => one(&context.workflow),
            Self::Steps => one(&context.step),
            Self::Tenants => Some([names.org.as_str()].into()),
            Self::Surfaces => one(&context.surface),
            Self::Environments => Some([names.environment.as_str()].into()),
            Self::Tags | Self::SideEffects | Self::Risks => self.of_capability(call.facts()?, level),
        }
    }

    fn of_capability(self, facts: &CapabilityFacts, level: usize) -> Words<'_> {
        match self {
            _ if level < LOWEST && level_of(&facts.owner) > level => None,
            Self::Tags => Some(facts.tags.iter().map(Text::as_str).collect()),
            Self::SideEffects => facts.side_effect.map(|effect| [effect.as_str()].into()),
            Self::Risks => facts.risk.map(|risk| [risk.as_str()].into()),
            _ => None,
        }
    }
}

/// A [`Scope`], ready to test.
#[derive(Debug)]
pub(crate) struct Matcher {
    capabilities: Option<ByCapability<()>>,
    pub fields: Vec<(Field, HashSet<CompactString>)>,
    /// Some list is empty, and so matches nothing, not even what is unknown.
    is_void: bool,
}

impl Matcher {
    pub fn new(scope: &Scope) -> Self {
        fn words<T: ToCompactString>(field: Field, list: &Option<Vec<T>>) -> Option<(Field, HashSet<CompactString>)> {
            Some((field, list.as_ref()?.iter().map(T::to_compact_string).collect()))
        }
        let fields = [
            words(Field::Subjects, &scope.subjects),
            words(Field::Workflows, &scope.workflows),
            words(Field::Steps, &scope.steps),
            words(Field::Tenants, &scope.tenants),
            words(Field::Tags, &scope.tags),
            words(Field::Surfaces, &scope.surfaces),
            words(Field::Environments, &scope.environments),
            words(Field::SideEffects, &scope.side_effects),
            words(Field::Risks, &scope.risks),
        ];
        let fields: Vec<_> = fields.into_iter().flatten().collect();
        let index = |globs: &Vec<Glob>| {
            let mut index = ByCapability::default();
            globs.iter().for_each(|glob| index.insert(glob, ()));
            index
        };
        Self {
            capabilities: scope.capabilities.as_ref().map(index),
            is_void: scope.capabilities.as_ref().is_some_and(Vec::is_empty) || fields.iter().any(|f| f.1.is_empty()),
            fields,
        }
    }

    /// As a `scope`: what is unknown matches.
    pub fn includes<C>(&self, call: &Call<'_, C>) -> bool {
        self.test(call.capability.map(|name| name.as_str()), |field| field.of(call, LOWEST), true)
    }

    /// As the `except` of a policy at `level`: what is unknown does not match, and nor does what only a lower space
    /// says of the subject or the capability.
    pub fn exempts<C>(&self, call: &Call<'_, C>, level: usize) -> bool {
        self.test(call.capability.map(|name| name.as_str()), |field| field.of(call, level), false)
    }

    /// Whether it includes some call of the capability.
    pub fn includes_some(&self, facts: &CapabilityFacts) -> bool {
        self.test(Some(facts.capability.as_str()), |field| field.of_capability(facts, LOWEST), true)
    }

    /// Whether it exempts every call of the capability.
    pub fn exempts_all(&self, facts: &CapabilityFacts, level: usize) -> bool {
        self.test(Some(facts.capability.as_str()), |field| field.of_capability(facts, level), false)
    }

    fn test<'a>(&self, capability: Option<&str>, words: impl Fn(Field) -> Words<'a>, if_unknown: bool) -> bool {
        let names = |globs: &ByCapability<()>| capability.map_or(if_unknown, |name| globs.contains(name));
        !self.is_void
            && self.capabilities.as_ref().is_none_or(names)
            && self.fields.iter().all(|(field, listed)| {
                words(*field).map_or(if_unknown, |words| words.iter().any(|word| listed.contains(*word)))
            })
    }
}
