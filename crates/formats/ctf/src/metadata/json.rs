//! What the two JSON dialects share: splitting into fragments, and typed access to an object's properties.

use std::cell::RefCell;

use serde::Deserialize;
use serde_json::{Map, Value};
use tracemill_core::EnvValue;

use super::flaw::{Flaw, Parsed};
use super::ledger::Ledger;
use super::model::{MAX_ALIGN, MAX_BITS, MAX_DEPTH};

/// A cause; the caller knows which fragment it is in.
pub type Checked<T> = Result<T, String>;

/// The JSON values of `text` from `start` on, with their offsets. Any of `between` may stand between them.
pub fn fragments(text: &str, start: usize, between: &[u8], ledger: &mut Ledger) -> Parsed<Vec<(usize, Value)>> {
    let bytes = without_trailing_commas(text, ledger)?;
    let mut at = start;
    let mut fragments = Vec::new();
    loop {
        at += bytes[at..].iter().take_while(|byte| b" \t\r\n\0".contains(byte) || between.contains(byte)).count();
        if at == bytes.len() {
            return Ok(fragments);
        }
        let mut reader = serde_json::Deserializer::from_slice(&bytes[at..]);
        reader.disable_recursion_limit();
        match Value::deserialize(&mut reader) {
            Ok(value) => fragments.push((at, value)),
            Err(error) if error.is_eof() && fragments.len() > 2 => {
                ledger.cut = Some(at);
                return Ok(fragments);
            }
            Err(error) => {
                let lines = bytes[at..].split(|&byte| byte == b'\n').take(error.line().saturating_sub(1));
                let offset = at + lines.map(|line| line.len() + 1).sum::<usize>() + error.column().saturating_sub(1);
                let cause = error.to_string();
                return Err(Flaw::new(
                    offset,
                    format_args!("invalid JSON: {}", cause.split(" at line").next().unwrap_or("")),
                ));
            }
        }
        at += reader.into_iter::<Value>().byte_offset();
    }
}

/// Also refuses nesting that would overflow the stack.
fn without_trailing_commas(text: &str, ledger: &mut Ledger) -> Parsed<Vec<u8>> {
    let mut bytes = text.as_bytes().to_vec();
    let mut depth = 0usize;
    let mut quoted = false;
    let mut escaped = false;
    let mut comma = None;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if quoted => {
                quoted = escaped || byte != b'"';
                escaped = !escaped && byte == b'\\';
            }
            b' ' | b'\t' | b'\r' | b'\n' => continue,
            b'"' => quoted = true,
            b'[' | b'{' if depth > 4 * MAX_DEPTH => {
                return Err(Flaw::new(at, format_args!("types nest deeper than the limit of {MAX_DEPTH}")));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => {
                depth = depth.saturating_sub(1);
                if let Some(comma) = comma {
                    bytes[comma] = b' ';
                    ledger.quirk(comma, "JSON allows no comma here");
                }
            }
            _ => {}
        }
        comma = (byte == b',' && !quoted).then_some(at);
    }
    Ok(bytes)
}

/// A JSON object that remembers which properties were asked for.
pub struct Object<'a> {
    map: &'a Map<String, Value>,
    asked: RefCell<Vec<&'static str>>,
}

impl<'a> Object<'a> {
    pub fn new(value: &'a Value) -> Checked<Self> {
        Ok(Self { map: map(value)?, asked: RefCell::default() })
    }

    pub fn has(&self, key: &str) -> bool {
        self.map.contains_key(key)
    }

    pub fn get<T>(&self, key: &'static str, read: impl FnOnce(&'a Value) -> Checked<T>) -> Checked<Option<T>> {
        self.asked.borrow_mut().push(key);
        // Only the innermost properties are named: a path of a hundred would bury the cause.
        let place = |cause: String| if cause.matches("`: ").count() < 4 { format!("`{key}`: {cause}") } else { cause };
        self.map.get(key).map(read).transpose().map_err(place)
    }

    pub fn need<T>(&self, key: &'static str, read: impl FnOnce(&'a Value) -> Checked<T>) -> Checked<T> {
        self.get(key, read)?.ok_or_else(|| format!("`{key}` is missing"))
    }

    /// A property that nobody asked for.
    pub fn unknown(&self) -> Option<&'a str> {
        self.map.keys().map(String::as_str).find(|key| !self.asked.borrow().contains(key))
    }
}

pub fn map(value: &Value) -> Checked<&Map<String, Value>> {
    value.as_object().ok_or_else(|| "must be an object".into())
}

pub fn list<'a, T>(value: &'a Value, read: impl FnMut(&'a Value) -> Checked<T>) -> Checked<Vec<T>> {
    value.as_array().ok_or("must be an array")?.iter().map(read).collect()
}

pub fn filled<T>(items: Vec<T>) -> Checked<Vec<T>> {
    if items.is_empty() { Err("must not be empty".into()) } else { Ok(items) }
}

pub fn text(value: &Value) -> Checked<&str> {
    value.as_str().ok_or_else(|| "must be a string".into())
}

pub fn owned(value: &Value) -> Checked<String> {
    text(value).map(Into::into)
}

pub fn boolean(value: &Value) -> Checked<bool> {
    value.as_bool().ok_or_else(|| "must be true or false".into())
}

/// A JSON integer, or CTF2-PROP's constant integer object.
pub fn integer(value: &Value) -> Checked<i128> {
    let constant = || {
        let base = value.get("base").map_or(Some(10), Value::as_u64).filter(|base| [2, 8, 10, 16].contains(base))?;
        i128::from_str_radix(value.get("value")?.as_str()?, base as u32).ok().filter(|n| n.unsigned_abs() < 1 << 126)
    };
    let number = value.as_u64().map(i128::from).or_else(|| value.as_i64().map(i128::from));
    number.or_else(constant).ok_or_else(|| "must be an integer".into())
}

pub fn unsigned(value: &Value) -> Checked<u64> {
    integer(value)?.try_into().map_err(|_| "must be an unsigned integer of 64 bits".into())
}

pub fn positive(value: &Value) -> Checked<u64> {
    Some(unsigned(value)?).filter(|&number| number > 0).ok_or_else(|| "must be more than zero".into())
}

pub fn bits(value: &Value) -> Checked<u32> {
    Some(positive(value)?)
        .filter(|&bits| bits <= MAX_BITS)
        .map(|bits| bits as u32)
        .ok_or_else(|| "must be at most 65,536".into())
}

pub fn alignment(value: &Value) -> Checked<u64> {
    let valid = |align: &u64| align.is_power_of_two() && *align <= MAX_ALIGN;
    Some(unsigned(value)?).filter(valid).ok_or_else(|| "must be a power of two, at most 2^31".into())
}

pub fn base(value: &Value) -> Checked<u8> {
    match unsigned(value)? {
        base @ (2 | 8 | 10 | 16) => Ok(base as u8),
        _ => Err("must be 2, 8, 10 or 16".into()),
    }
}

pub fn one_of<T: Clone>(value: &Value, choices: &[(&str, T)]) -> Checked<T> {
    let name = text(value)?;
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let found = choices.iter().find(|(known, _)| *known == name);
    found.map(|(_, choice)| choice.clone()).ok_or_else(|| format!("`{name:.60}` is not one of {}", names()))
}

pub fn environment_value(env: &[(String, EnvValue)]) -> Value {
    let value = |value: &EnvValue| if let EnvValue::Int(int) = value { number(*int) } else { value.to_string().into() };
    env.iter().map(|(key, entry)| (key.clone(), value(entry))).collect()
}

/// The nearest integer that JSON parsers agree on.
pub fn number(number: i128) -> Value {
    serde_json::Number::from_i128(number.clamp(i64::MIN.into(), u64::MAX.into())).into()
}

/// An object without its null properties.
pub fn present(mut object: Value) -> Value {
    if let Some(map) = object.as_object_mut() {
        map.retain(|_, value| !value.is_null());
    }
    object
}

pub fn environment(value: &Value) -> Checked<Vec<(String, EnvValue)>> {
    let entry = |value| owned(value).map(EnvValue::Text).or_else(|_| integer(value).map(EnvValue::Int));
    let wrong = |key| format!("`{key}` must be a string or an integer");
    map(value)?.iter().map(|(key, value)| Ok((key.clone(), entry(value).map_err(|_| wrong(key))?))).collect()
}
