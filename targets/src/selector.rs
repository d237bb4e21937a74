//! Kubernetes label selectors, plus `>=` and `<=`.

use std::fmt;
use std::str::FromStr;

use usher_input::words::{join, quoted};
use usher_input::{Invalid, written_as_text};

use crate::{LabelKey, LabelValue, MAX_ITEMS, within_limit};

const MAX_SET_VALUES: usize = 1024;

/// Terms that must all hold, in the order written.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Selector(Vec<Term>);

/// One test of one label.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Term {
    pub key: LabelKey,
    pub operator: Operator,
}

/// `NotEquals` and `NotIn` also match a runner that lacks the key. A comparison matches whole numbers only.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Operator {
    Exists,
    Absent,
    Equals(LabelValue),
    NotEquals(LabelValue),
    In(Vec<LabelValue>),
    NotIn(Vec<LabelValue>),
    Above(i64),
    AtLeast(i64),
    Below(i64),
    AtMost(i64),
}

impl Operator {
    /// The values of which a label must have one, if the operator names them.
    pub fn wanted(&self) -> Option<&[LabelValue]> {
        match self {
            Self::Equals(value) => Some(std::slice::from_ref(value)),
            Self::In(values) => Some(values),
            _ => None,
        }
    }

    /// The values that a label may not have.
    pub fn unwanted(&self) -> &[LabelValue] {
        match self {
            Self::NotEquals(value) => std::slice::from_ref(value),
            Self::NotIn(values) => values,
            _ => &[],
        }
    }

    /// The whole numbers that a comparison admits. No label is negative, and `u64::MAX` stands for all above it.
    pub fn range(&self) -> Option<std::ops::RangeInclusive<u64>> {
        let (least, most) = match *self {
            Self::Above(number) => (i128::from(number) + 1, i128::from(u64::MAX)),
            Self::AtLeast(number) => (i128::from(number), i128::from(u64::MAX)),
            Self::Below(number) => (0, i128::from(number) - 1),
            Self::AtMost(number) => (0, i128::from(number)),
            _ => return None,
        };
        let (least, most) = u64::try_from(most).map_or((1, 0), |most| (u64::try_from(least).unwrap_or(0), most));
        Some(least..=most)
    }
}

impl Term {
    pub fn equals(key: LabelKey, value: LabelValue) -> Self {
        Self { key, operator: Operator::Equals(value) }
    }
}

impl Selector {
    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for Selector {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|character| {
            in_set = (in_set || character == '(') && character != ')';
            character == ',' && !in_set
        });
        let terms: Vec<Term> = terms.take(MAX_ITEMS + 1).map(str::parse).collect::<Result<_, _>>()?;
        within_limit(terms.len(), "selector terms")?;
        Ok(Self(terms))
    }
}

impl FromStr for Term {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        parse_term(text)
            .map_err(|cause| Invalid::new(format!("in the selector term {}: {}", quoted(text), cause.message)))
    }
}

fn parse_term(text: &str) -> Result<Term, Invalid> {
    if text.is_empty() {
        return Err(Invalid::new("the term is empty; remove the spare comma"));
    }
    if let Some(key) = text.strip_prefix('!') {
        return Ok(Term { key: key.parse()?, operator: Operator::Absent });
    }
    let (key, rest) =
        text.split_at(text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(text.len()));
    let rest = rest.trim_start();
    let symbols = rest.find(|c| !"=!<>".contains(c)).unwrap_or(rest.len());
    let letters = rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len());
    let (sign, operand) = rest.split_at(symbols.max(letters));
    let operator = match sign {
        "" if operand.is_empty() => Operator::Exists,
        "=" | "==" => Operator::Equals(operand.parse()?),
        "!=" => Operator::NotEquals(operand.parse()?),
        ">" => Operator::Above(number(operand)?),
        ">=" => Operator::AtLeast(number(operand)?),
        "<" => Operator::Below(number(operand)?),
        "<=" => Operator::AtMost(number(operand)?),
        _ if sign.eq_ignore_ascii_case("in") => Operator::In(set(operand)?),
        _ if sign.eq_ignore_ascii_case("notin") => Operator::NotIn(set(operand)?),
        _ => {
            return Err(Invalid::new(
                "expected one of =, !=, >, >=, <, <=, in (…) or notin (…) after the key, and commas between terms",
            ));
        }
    };
    Ok(Term { key: key.parse()?, operator })
}

fn number(operand: &str) -> Result<i64, Invalid> {
    operand.trim().parse().map_err(|_| {
        let operand = quoted(operand.trim());
        Invalid::new(format!(
            "{operand} is not a whole number of 64 bits; to match versions or units, list them with in (…)"
        ))
    })
}

fn set(operand: &str) -> Result<Vec<LabelValue>, Invalid> {
    let inside = operand.trim().strip_circumfix('(', ')');
    let inside = inside.ok_or_else(|| Invalid::new("a set is written in parentheses, such as (debian, ubuntu)"))?;
    if inside.split(',').count() > MAX_SET_VALUES {
        return Err(Invalid::new(format!("the set has more values than the limit of {MAX_SET_VALUES}")));
    }
    // As in Kubernetes, nothing between two commas or the parentheses is the empty value.
    inside.split(',').map(str::parse).collect()
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.operator {
            Operator::Exists => write!(f, "{key}"),
            Operator::Absent => write!(f, "!{key}"),
            Operator::Equals(value) => write!(f, "{key}={value}"),
            Operator::NotEquals(value) => write!(f, "{key}!={value}"),
            Operator::In(values) => write!(f, "{key} in ({})", join(values, ", ")),
            Operator::NotIn(values) => write!(f, "{key} notin ({})", join(values, ", ")),
            Operator::Above(number) => write!(f, "{key}>{number}"),
            Operator::AtLeast(number) => write!(f, "{key}>={number}"),
            Operator::Below(number) => write!(f, "{key}<{number}"),
            Operator::AtMost(number) => write!(f, "{key}<={number}"),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join(&self.0, ", "))
    }
}

written_as_text!(Term, {"type": "string", "examples": ["memory-gib>=64"]});
written_as_text!(Selector, {"type": "string", "examples": ["memory-gib>=64, os in (debian, ubuntu), !spot"]});
