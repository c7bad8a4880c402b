//! A row of named values, which JSON, CSV and Arrow all take.

use std::fmt::{self, Formatter};

use serde_json::{Map, Value};
use tracemill_core::Nanos;

use super::print::cell::cell;
use super::text_table::json_time;

/// Each has `None` for a value that does not apply.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Time(Option<Nanos>),
    Number(Option<u64>),
    Real(Option<f64>),
    Text(Option<&'a str>),
    #[cfg_attr(not(feature = "arrow"), allow(dead_code))]
    Flag(Option<bool>),
}

/// Every row of a type has the same keys, with cells of the same sorts. So its default tells the columns.
pub trait Record: Default {
    fn cells(&self) -> Vec<(&'static str, Cell<'_>)>;

    /// A key that does not apply is left out.
    fn json(&self) -> Value {
        let value = |cell| match cell {
            Cell::Time(time) => time.map(json_time),
            Cell::Number(number) => number.map(Value::from),
            Cell::Real(number) => number.map(Value::from),
            Cell::Text(text) => text.map(Value::from),
            Cell::Flag(flag) => flag.map(Value::from),
        };
        let entries = self.cells().into_iter().filter_map(|(key, cell)| Some((key.to_owned(), value(cell)?)));
        Value::Object(entries.collect::<Map<_, _>>())
    }
}

pub fn number<'a>(number: u64) -> Cell<'a> {
    Cell::Number(Some(number))
}

pub fn text(text: &Option<String>) -> Cell<'_> {
    Cell::Text(text.as_deref())
}

pub fn write_csv<R: Record>(f: &mut Formatter<'_>, rows: &[R]) -> fmt::Result {
    let keys: Vec<_> = R::default().cells().into_iter().map(|(key, _)| key).collect();
    writeln!(f, "{}", keys.join(","))?;
    for row in rows {
        let spell = |(_, value)| match value {
            Cell::Time(time) => time.map(|time| time.to_string()),
            Cell::Number(number) => number.map(|number| number.to_string()),
            Cell::Real(number) => number.map(|number| number.to_string()),
            Cell::Text(text) => text.map(cell),
            Cell::Flag(flag) => flag.map(|flag| flag.to_string()),
        };
        let cells: Vec<_> = row.cells().into_iter().map(spell).map(Option::unwrap_or_default).collect();
        writeln!(f, "{}", cells.join(","))?;
    }
    Ok(())
}
