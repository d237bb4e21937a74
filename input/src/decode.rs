//! Nodes to typed values. The type says what a scalar means.

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use crate::node::{Entry, Node, Value, refuse_repeated_keys};
use crate::{Invalid, payload};

impl Node {
    fn text(&self, expected: &str) -> Result<&str, Invalid> {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) => Ok(text),
            _ => Err(self.mismatch(expected)),
        }
    }

    fn scalar<T>(&self, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, Invalid> {
        parse(self.text(expected)?.trim()).ok_or_else(|| self.mismatch(expected))
    }

    fn entries(&self, expected: &str) -> Result<&[Entry], Invalid> {
        match &self.value {
            Value::Map(entries) => refuse_repeated_keys(entries).map(|()| entries.as_slice()),
            _ => Err(self.mismatch(expected)),
        }
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $number:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
            let whole = |text: &str| text.trim_suffix(".0").parse().ok();
            let number = self.scalar("", whole);
            visitor.$visit(number.map_err(|_| {
                self.mismatch(&format!("a whole number from {} to {}", <$number>::MIN, <$number>::MAX))
            })?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Invalid;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        match &self.value {
            Value::Null => visitor.visit_unit(),
            Value::Quoted(text) => visitor.visit_str(text),
            Value::Plain(text) => match payload::plain_as_json(text).map(serde_json::from_str::<serde_json::Value>) {
                Some(Ok(value)) => value.deserialize_any(visitor).map_err(de::Error::custom),
                _ => visitor.visit_str(text),
            },
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        let among = |words: [&str; 3], text: &str| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        visitor.visit_bool(self.scalar("true or false", |text| {
            let yes = among(["true", "yes", "on"], text);
            (yes || among(["false", "no", "off"], text)).then_some(yes)
        })?)
    }

    whole_numbers!(
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64
    );

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_f64(self.scalar("a number", |text| text.parse().ok().filter(|number: &f64| number.is_finite()))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_str(self.text("text")?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        match self.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Invalid> {
        if name == payload::SERDE_NAME {
            let mut json = Vec::new();
            payload::write_json(self, &mut json)?;
            return visitor.visit_byte_buf(json);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        match &self.value {
            Value::List(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            _ => Err(self.mismatch("a list, such as [a, b]")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        let entries = self.entries("a map, such as {key: value}")?;
        visitor.visit_map(Entries { rest: entries.iter(), current: None, fields: &[] })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Invalid> {
        if !matches!(self.value, Value::Map(_)) {
            return Err(self.mismatch(&format!("one map of fields ({})", fields.join(", "))));
        }
        visitor.visit_map(Entries { rest: self.entries("")?.iter(), current: None, fields })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Invalid> {
        match &self.value {
            Value::Map(entries) if entries.len() == 1 => {
                let entry = Entries { rest: entries.iter(), current: None, fields: &[] };
                visitor.visit_enum(de::value::MapAccessDeserializer::new(entry))
            }
            Value::Plain(text) | Value::Quoted(text) => visitor.visit_enum(text.as_str().into_deserializer()),
            _ => Err(self.mismatch(&format!("one of {}", variants.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u128 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Node>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Invalid;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Invalid> {
        self.0.next().map(|(index, item)| seed.deserialize(item).map_err(|invalid| invalid.in_item(index))).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

struct Entries<'a> {
    rest: std::slice::Iter<'a, Entry>,
    current: Option<&'a Entry>,
    /// A struct's fields, for which `null` means left out. An unknown field is shown to the type even when null.
    fields: &'static [&'static str],
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Invalid;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Invalid> {
        let left_out = |(key, node): &Entry| matches!(node.value, Value::Null) && self.fields.contains(&key.as_str());
        self.current = self.rest.find(|entry| !left_out(entry));
        let Some((key, _)) = self.current else { return Ok(None) };
        let named = |invalid: Invalid| if invalid.field.is_empty() { invalid.under(key) } else { invalid };
        seed.deserialize(StrDeserializer::new(key)).map(Some).map_err(named)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Invalid> {
        let (key, node) = self.current.ok_or_else(|| Invalid::new("a value has no key"))?;
        seed.deserialize(node).map_err(|invalid| invalid.under(key))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}
