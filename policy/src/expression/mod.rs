//! CEL, checked on load and metered when it runs.
//!
//! The `cel` crate parses and evaluates. What it lacks is added by rewriting the syntax tree: a cost for every
//! value read, regular expressions compiled once, sorted map keys, and arithmetic across integers and doubles.

mod functions;
mod json;
mod pattern;
mod rewrite;
mod shortcut;
mod variables;

use std::panic::{AssertUnwindSafe, catch_unwind};

use cel::common::types::CelBool;
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::parser::PrattParser;
use cel::{ExecutionError, IdedExpr, Value};
use usher_input::Invalid;
use usher_input::words::{printable, quoted};

pub(crate) use functions::Fuel;
pub(crate) use json::parse as parse_json;
pub(crate) use pattern::check_pattern_bytes;
pub(crate) use rewrite::Reads;
pub(crate) use variables::{Facts, Variables};

const MAX_BYTES: usize = 4096;
const MAX_DEPTH: u16 = 32;

fn too_deep() -> Invalid {
    Invalid::new(format!("nests deeper than the limit of {MAX_DEPTH}; split it over several rules"))
}

pub(crate) type Boxed<'a> = Box<dyn Val + 'a>;

#[derive(Debug)]
pub(crate) struct Expression {
    source: Box<str>,
    tree: IdedExpr,
    shortcut: Option<shortcut::Shortcut>,
    patterns: Vec<pattern::Pattern>,
    pub reads: Reads,
}

/// What an expression is evaluated against.
pub(crate) struct Bindings<'a> {
    pub call: &'a dyn Facts,
    pub state: Option<&'a dyn Val>,
}

impl Expression {
    /// `state` lists the fields of the variable `state`, for a policy that has it.
    pub fn compile(source: &str, state: Option<&[&str]>) -> Result<Self, Invalid> {
        if source.len() > MAX_BYTES {
            return Err(Invalid::new(format!(
                "longer than the limit of {MAX_BYTES} bytes; split it over several rules"
            )));
        }
        let parsed = catch_unwind(|| PrattParser::new().max_recursion_depth(2 * MAX_DEPTH).parse(source));
        let mut tree = parsed.map_err(|_| Invalid::new("not valid CEL"))?.map_err(|errors| {
            if errors.errors.iter().any(|error| error.msg.contains("recursion limit")) {
                return too_deep();
            }
            let first = errors.errors.first().map(|e| format!(" at {}:{}: {}", e.pos.0, e.pos.1, printable(&e.msg)));
            Invalid::new(format!("not valid CEL{}", first.unwrap_or_default()))
        })?;
        let shortcut = shortcut::Shortcut::of(&tree, MAX_DEPTH);
        let (patterns, reads) = rewrite::rewrite(&mut tree, state)?;
        Ok(Self { source: source.into(), tree, shortcut, patterns, reads })
    }

    pub fn pattern_bytes(&self) -> usize {
        self.patterns.iter().map(|pattern| pattern.bytes).sum()
    }

    pub fn holds(&self, bindings: &Bindings<'_>, fuel: &mut Fuel) -> Result<bool, String> {
        if let Some(answer) = self.shortcut.as_ref().and_then(|shortcut| shortcut.answer(bindings.call)) {
            return Ok(answer);
        }
        self.evaluate(bindings, fuel, |value| match value.downcast_ref::<CelBool>() {
            Some(answer) => Ok(*answer.inner()),
            None => Err(format!("the condition gave a {}, not true or false", value.get_type().name())),
        })
    }

    pub fn to_json(&self, bindings: &Bindings<'_>, fuel: &mut Fuel) -> Result<serde_json::Value, String> {
        self.evaluate(bindings, fuel, |value| json::of(value).map_err(|error| describe(error, &self.source)))
    }

    fn evaluate<T>(
        &self,
        bindings: &Bindings<'_>,
        fuel: &mut Fuel,
        read: impl FnOnce(&dyn Val) -> Result<T, String>,
    ) -> Result<T, String> {
        let resolver = Resolver { expression: self, bindings };
        let mut scope = functions::root().new_inner_scope();
        scope.set_variable_resolver(&resolver);
        // The library has `unwrap`s of its own, and one tenant's expression must not stop the server.
        let run = AssertUnwindSafe(|| {
            read(&*Value::resolve_val(&self.tree, &scope).map_err(|error| describe(error, &self.source))?)
        });
        match fuel.burn(|| catch_unwind(run)) {
            Some(Ok(outcome)) => outcome,
            Some(Err(_)) => Err("the expression could not be evaluated".to_owned()),
            None => Err(format!("the cost limit of {} units was reached", Fuel::UNITS)),
        }
    }
}

struct Resolver<'a> {
    expression: &'a Expression,
    bindings: &'a Bindings<'a>,
}

impl VariableResolver for Resolver<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        match name.strip_prefix(rewrite::PATTERN) {
            Some(index) => Some(CowVal::Borrowed(self.expression.patterns.get(index.parse::<usize>().ok()?)?)),
            None if name == "state" => self.bindings.state.map(CowVal::Borrowed),
            None => self.bindings.call.resolve(name),
        }
    }
}

/// The library's own messages print the operands, and inputs must stay out of the audit record.
fn describe(error: ExecutionError, source: &str) -> String {
    use ExecutionError as E;
    match error {
        // A key that the author did not write was computed, perhaps from the input.
        E::NoSuchKey(key) if !source.contains(key.as_str()) => {
            "a map has no such key; test for it with `in`".to_owned()
        }
        E::NoSuchKey(key) => format!("the field {} is missing; test for it with has()", quoted(&key)),
        E::UndeclaredReference(name) => format!("{} has no value that can be read", quoted(&name)),
        E::NoSuchOverload(_) | E::UnexpectedType { .. } | E::InvalidArgumentCount { .. } => error.to_string(),
        E::FunctionError { function, .. } => format!("{function}() cannot take this value"),
        E::UnsupportedBinaryOperator(operator, ..) => format!("\"{operator}\" cannot take these types"),
        E::DivisionByZero(_) | E::RemainderByZero(_) => "division by zero".to_owned(),
        E::Overflow(..) => "a number overflowed".to_owned(),
        E::IndexOutOfBounds(_) => "an index is outside its list".to_owned(),
        _ => "a value has the wrong type".to_owned(),
    }
}
