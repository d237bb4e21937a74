//! One walk over a parsed expression that refuses unknown names and puts the meter in.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};
use usher_input::Invalid;
use usher_input::words::{choices, likely, quoted};

use super::MAX_DEPTH;
use super::functions;
use super::pattern::Pattern;
use super::variables::{CAPABILITY_FIELDS, CONTEXT_FIELDS, SUBJECT_FIELDS};
use crate::state::COST;

/// With a number after it, the variable that holds a compiled regular expression.
pub(super) const PATTERN: &str = "@pattern";
const MAX_PATTERNS: usize = 16;
const VARIABLES: [&str; 7] = ["input", "result", "context", "capability", "approvals", "state", "now"];
const TYPES: [&str; 10] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
const SUGGESTED: [&str; 8] =
    ["size", "contains", "startsWith", "endsWith", "matches", "exists", "timestamp", "duration"];

/// What an expression may look at.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Reads {
    pub input: bool,
    pub result: bool,
    pub cost: bool,
    /// What a `Capability` document says, or whether there is one.
    pub facts: bool,
}

pub(super) fn rewrite(tree: &mut IdedExpr, state: Option<&[&str]>) -> Result<(Vec<Pattern>, Reads), Invalid> {
    let mut walk = Walk { state, locals: Vec::new(), patterns: Vec::new(), reads: Reads::default(), size: 0 };
    walk.visit(tree, 0)?;
    Ok((walk.patterns, walk.reads))
}

struct Walk<'a> {
    state: Option<&'a [&'a str]>,
    locals: Vec<String>,
    patterns: Vec<Pattern>,
    reads: Reads,
    /// The cost of running once what has been visited so far, without its reads.
    size: i64,
}

fn wrap(tree: &mut IdedExpr, function: &str, argument: Option<Expr>) {
    let args = [Some(std::mem::take(tree)), argument.map(|expr| IdedExpr { id: 0, expr })].into_iter().flatten();
    tree.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args: args.collect() });
}

/// The running result of a loop, which the library recognizes by its shape and updates in place.
fn is_accumulator(tree: &IdedExpr) -> bool {
    matches!(&tree.expr, Expr::Ident(name) if name.starts_with('@'))
}

/// The names in `a.b['c']`.
pub(super) fn path(mut tree: &IdedExpr) -> Option<Vec<&str>> {
    let mut names = Vec::new();
    loop {
        let (name, inner) = match &tree.expr {
            Expr::Ident(name) => (name.as_str(), None),
            Expr::Select(select) => (select.field.as_str(), Some(&*select.operand)),
            Expr::Call(call) if call.func_name == operators::INDEX => (text(call.args.get(1)?)?, call.args.first()),
            _ => return None,
        };
        names.push(name);
        let Some(inner) = inner else { break };
        tree = inner;
    }
    names.reverse();
    Some(names)
}

fn text(tree: &IdedExpr) -> Option<&str> {
    match &tree.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

impl Walk<'_> {
    fn visit(&mut self, tree: &mut IdedExpr, depth: usize) -> Result<(), Invalid> {
        let path = path(tree);
        if depth + path.as_ref().map_or(0, Vec::len) > MAX_DEPTH.into() {
            return Err(super::too_deep());
        }
        if is_accumulator(tree) {
            return Ok(());
        }
        if let Some(path) = path {
            self.size += path.iter().map(|name| 1 + name.len() as i64 / 16).sum::<i64>();
            self.check_path(&path)?;
            wrap(tree, functions::READ, None);
            return Ok(());
        }
        self.size += 1;
        match &mut tree.expr {
            Expr::Literal(LiteralValue::String(text)) => self.size += text.inner().len() as i64 / 16,
            Expr::Literal(LiteralValue::Bytes(bytes)) => self.size += bytes.inner().len() as i64 / 16,
            Expr::Literal(_) => {}
            Expr::Select(select) => self.visit(&mut select.operand, depth + 1)?,
            Expr::List(list) => list.elements.iter_mut().try_for_each(|item| self.visit(item, depth + 1))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else { return Err(Invalid::new("not a map")) };
                    self.visit(&mut entry.key, depth + 1)?;
                    self.visit(&mut entry.value, depth + 1)?;
                }
            }
            Expr::Call(call) => self.visit_call(call, depth + 1)?,
            Expr::Comprehension(each) => self.visit_loop(each, depth + 1)?,
            _ => return Err(Invalid::new("message types cannot be built here; use a map")),
        }
        Ok(())
    }

    fn visit_call(&mut self, call: &mut CallExpr, depth: usize) -> Result<(), Invalid> {
        let name = call.func_name.as_str();
        let is_operator = name.starts_with('@') || !name.contains(|c: char| c.is_ascii_alphanumeric());
        if !(is_operator || name == "matches" || functions::OWN.contains(&name) || functions::is_standard(name)) {
            let guess = likely(name, SUGGESTED.into_iter().chain(functions::OWN)).filter(|known| *known != name);
            let advice = guess.map_or_default(|known| format!("; did you mean \"{known}\"?"));
            return Err(Invalid::new(format!("unknown function {}{advice}", quoted(name))));
        }
        if name == "matches" {
            call.args.splice(..0, call.target.take().map(|target| *target));
            let [_, pattern] = &mut call.args[..] else { return Err(Invalid::new("write TEXT.matches('PATTERN')")) };
            let source = text(pattern).ok_or_else(|| Invalid::new("the pattern of matches() must be a literal"))?;
            if self.patterns.len() == MAX_PATTERNS {
                return Err(Invalid::new(format!("more patterns than the limit of {MAX_PATTERNS}; join them with |")));
            }
            self.patterns.push(Pattern::new(source)?);
            pattern.expr = Expr::Ident(format!("{PATTERN}{}", self.patterns.len() - 1));
            call.func_name = functions::MATCHES.to_owned();
        } else if let Some((_, own)) = functions::ARITHMETIC.iter().find(|(operator, _)| *operator == name)
            && !call.args.first().is_some_and(is_accumulator)
        {
            call.func_name = (*own).to_owned();
        }
        call.target.as_deref_mut().into_iter().chain(&mut call.args).try_for_each(|part| self.visit(part, depth))
    }

    fn visit_loop(&mut self, each: &mut ComprehensionExpr, depth: usize) -> Result<(), Invalid> {
        self.visit(&mut each.iter_range, depth)?;
        let before = self.size;
        self.locals.push(each.iter_var.clone());
        self.visit(&mut each.loop_step, depth)?;
        self.locals.pop();
        wrap(
            &mut each.iter_range,
            functions::RANGE,
            Some(Expr::Literal(LiteralValue::Int((self.size - before).into()))),
        );
        Ok(())
    }

    fn check_path(&mut self, path: &[&str]) -> Result<(), Invalid> {
        let known = |noun: &str, name: Option<&&str>, allowed: &[&str]| match name {
            Some(name) if !allowed.contains(name) => {
                Err(Invalid::new(format!("unknown {noun} {}; {}", quoted(name), choices(name, allowed))))
            }
            _ => Ok(()),
        };
        match path {
            [name, ..] if self.locals.iter().any(|local| local == name) => {}
            [name] if TYPES.contains(name) => {}
            ["input", ..] => self.reads.input = true,
            ["result", ..] => self.reads.result = true,
            ["context", "subject", rest @ ..] => known("field of context.subject", rest.first(), &SUBJECT_FIELDS)?,
            ["context", rest @ ..] => known("field of context", rest.first(), &CONTEXT_FIELDS)?,
            ["capability", rest @ ..] => {
                known("field of capability", rest.first(), &CAPABILITY_FIELDS)?;
                self.reads.facts |= rest.first() != Some(&"ref");
            }
            ["state", rest @ ..] => {
                let undeclared = || Invalid::new("the policy has no state; add state: {per: conversation}");
                known("field of state", rest.first(), self.state.ok_or_else(undeclared)?)?;
                self.reads.cost |= rest.first().is_none_or(|field| *field == COST);
            }
            _ => known("variable", path.first(), &VARIABLES)?,
        }
        Ok(())
    }
}
