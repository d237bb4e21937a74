//! The functions that Usher adds to CEL, and the meter.
//!
//! Every operator costs at most about the size of its operands, and every operand is made of values that were read
//! or of literals. So charging each read by its size, and each loop by its length times its body, bounds both
//! time and memory.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};

use cel::common::ast::operators;
use cel::common::types::{CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, Env, ExecutionError, FunctionContext};

use super::json;
use super::pattern::Pattern;

pub(super) const READ: &str = "@read";
pub(super) const RANGE: &str = "@range";
pub(super) const MATCHES: &str = "@matches";
pub(super) const ARITHMETIC: [(&str, &str); 4] = [
    (operators::ADD, "@add"),
    (operators::SUBSTRACT, "@sub"),
    (operators::MULTIPLY, "@mul"),
    (operators::DIVIDE, "@div"),
];
/// The additions that authors can call.
pub(super) const OWN: [&str; 4] = ["json", "digest", "last", "lowerAscii"];

const BYTES_PER_UNIT: usize = 16;

/// What one policy may still spend on one call.
pub(crate) struct Fuel(Option<usize>);

thread_local! {
    /// The fuel of the expression that is running. The library gives a function no way to reach its caller's data.
    static TANK: Cell<Option<usize>> = const { Cell::new(None) };
}

impl Fuel {
    pub const UNITS: usize = 500_000;

    pub fn full() -> Self {
        Self(Some(Self::UNITS))
    }

    /// `None` if the fuel ran out, whatever `run` made of that.
    pub(super) fn burn<T>(&mut self, run: impl FnOnce() -> T) -> Option<T> {
        TANK.set(self.0);
        let outcome = run();
        self.0 = TANK.get();
        self.0.map(|_| outcome)
    }
}

fn spend(units: usize) -> Result<(), ExecutionError> {
    TANK.set(TANK.get().and_then(|left| left.checked_sub(units)));
    TANK.get().map(drop).ok_or(ExecutionError::Interrupted)
}

fn weight(value: &dyn Val) -> usize {
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len() / BYTES_PER_UNIT
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| weight(key.inner()) + weight(value.as_ref())).sum()
    } else {
        value.downcast_ref::<CelBytes>().map_or(0, |bytes| bytes.inner().len() / BYTES_PER_UNIT)
    }
}

type Outcome<'c, 'v> = Result<CowVal<'c, 'v>, ExecutionError>;
type Function = dyn for<'c, 'v> Fn(&mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> + Send + Sync;

static STANDARD: LazyLock<Arc<Env>> =
    LazyLock::new(|| Arc::new(Env::default().with_optional_support(false).with_stdlib()));

pub(super) fn is_standard(function: &str) -> bool {
    STANDARD.function(function).is_some()
}

/// Built once, as it takes as long as a hundred evaluations.
pub(super) fn root() -> &'static Context<'static, 'static> {
    static ROOT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
        let mut root = Context::with_env(Arc::clone(&STANDARD));
        let named: [(&str, Box<Function>); 7] = [
            (READ, Box::new(read)),
            (RANGE, Box::new(range)),
            (MATCHES, Box::new(matches)),
            (OWN[0], Box::new(to_json)),
            (OWN[1], Box::new(digest)),
            (OWN[2], Box::new(last)),
            (OWN[3], Box::new(lower_ascii)),
        ];
        let operators = ARITHMETIC.map(|(_, name)| (name, Box::new(arithmetic) as Box<Function>));
        for (name, function) in named.into_iter().chain(operators) {
            // Fails only for a standard function's name, and then that function is used.
            let _ = root.add_function(name, function);
        }
        root
    });
    &ROOT
}

/// The receiver, if there is one, and the arguments.
fn arguments<'c, 'v, const N: usize>(
    call: &mut FunctionContext<'c, 'v>,
) -> Result<[CowVal<'c, 'v>; N], ExecutionError> {
    let mut given = std::mem::take(&mut call.args);
    if let Some(receiver) = call.this.take() {
        given.insert(0, receiver);
    }
    given.try_into().map_err(|given: Vec<_>| ExecutionError::invalid_argument_count(N, given.len()))
}

fn wrong_type(call: &FunctionContext<'_, '_>) -> ExecutionError {
    ExecutionError::function_error(call.name.trim_start_matches('@'), "wrong type")
}

fn read<'c, 'v>(call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    let [value] = arguments(call)?;
    spend(weight(&*value)).map(|()| value)
}

/// What a loop runs over. A map gives its keys in order, as the library's own order is random.
fn range<'c, 'v>(call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    let [items, body] = arguments(call)?;
    let number = |number: &CelInt| usize::try_from(*number.inner()).unwrap_or(usize::MAX);
    let length = items.as_sizer().map_or(0, |items| number(&items.size()));
    spend(length.saturating_mul(body.downcast_ref().map_or(1, number)))?;
    let Some(map) = items.downcast_ref::<CelMap>() else { return Ok(items) };
    let mut keys: Vec<_> = map.inner().keys().collect();
    keys.sort_unstable();
    Ok(CowVal::owned(CelList::from(keys.iter().map(|key| key.inner().clone_as_boxed()).collect::<Vec<_>>())))
}

fn matches<'c, 'v>(call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    let [text, pattern] = arguments(call)?;
    let both = text.downcast_ref::<CelString>().zip(pattern.downcast_ref::<Pattern>());
    let (text, pattern) = both.ok_or_else(|| wrong_type(call))?;
    spend(text.inner().len().saturating_mul(pattern.width) / 128)?;
    Ok(CowVal::owned(CelBool::from(pattern.regex.is_match(text.inner()))))
}

/// JSON does not tell integers from doubles, so an integer beside a double is widened.
fn arithmetic<'c, 'v>(call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    let mut operands: [_; 2] = arguments(call)?;
    if operands.iter().any(|operand| operand.downcast_ref::<CelDouble>().is_some()) {
        for operand in &mut operands {
            if let Some(&whole) = operand.downcast_ref::<CelInt>() {
                *operand = CowVal::owned(CelDouble::from(*whole.inner() as f64));
            }
        }
    }
    let [left, right] = operands;
    let outcome = match call.name {
        "@add" => left.as_adder().map(|left| left.add(&*right)),
        "@sub" => left.as_subtractor().map(|left| left.sub(&*right)),
        "@mul" => left.as_multiplier().map(|left| left.mul(&*right)),
        _ => left.as_divider().map(|left| left.div(&*right)),
    };
    Ok(CowVal::Owned(outcome.ok_or_else(|| wrong_type(call))??.into_owned()))
}

fn json_text(call: &mut FunctionContext<'_, '_>) -> Result<String, ExecutionError> {
    let [value] = arguments(call)?;
    let text = json::of(&*value)?.to_string();
    // Escapes make the text longer than the value, and nested calls would double it each time.
    spend(text.len() / BYTES_PER_UNIT).map(|()| text)
}

fn to_json<'c, 'v>(call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    Ok(CowVal::owned(CelString::from(json_text(call)?)))
}

fn digest<'c, 'v>(call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    Ok(CowVal::owned(CelString::from(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(json_text(call)?.as_bytes())))))
}

fn last<'c, 'v>(call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    let [list, count] = arguments(call)?;
    let count = count.downcast_ref::<CelInt>().and_then(|count| usize::try_from(*count.inner()).ok());
    let (list, count) = list.downcast_ref::<CelList>().zip(count).ok_or_else(|| wrong_type(call))?;
    Ok(CowVal::owned(CelList::from(list[list.len().saturating_sub(count)..].to_vec())))
}

fn lower_ascii<'c, 'v>(call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    let [text] = arguments(call)?;
    let text = text.downcast_ref::<CelString>().ok_or_else(|| wrong_type(call))?;
    Ok(CowVal::owned(CelString::from(text.inner().to_ascii_lowercase())))
}
