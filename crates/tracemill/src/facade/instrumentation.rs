//! The functions that XRay has instrumented in a binary.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use serde_json::json;
use tracemill_core::text::{counted, printable};
use tracemill_core::{Result, Value};
use tracemill_symbols::Finder;
use tracemill_xray::Map;

use crate::output::record::{Cell, Record, number, text};
use crate::output::text_table::{self, json_text};
use crate::{Options, Outcome};

/// A binary's XRay map. It displays as `tracemill info EXECUTABLE` prints it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct InstrumentationMap {
    /// By id.
    pub functions: Vec<InstrumentedFunction>,
    /// Whether it is a shared object's, whose ids have the object's number above their lowest 24 bits in a log.
    pub is_shared_object: bool,
    /// In hexadecimal.
    pub build_id: Option<String>,
    /// A warning if the binary is stripped.
    pub outcome: Outcome,
}

/// A function of an [`InstrumentationMap`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct InstrumentedFunction {
    /// What a log calls it.
    pub id: u32,
    /// Where it is in the binary.
    pub address: u64,
    /// How many places in it can be patched: its entry, its exits and its custom events.
    pub sleds: u32,
    /// Demangled.
    pub name: Option<String>,
    /// Mangled.
    pub symbol: Option<String>,
    /// Where it begins, as `FILE:LINE`.
    pub source: Option<String>,
}

impl Options {
    /// Reads the map of an executable or a shared object. `None` if the file is neither ELF nor Mach-O.
    pub fn instrumentation_map(&self, path: impl AsRef<Path>) -> Result<Option<InstrumentationMap>> {
        if !tracemill_symbols::is_object(path.as_ref()) {
            return Ok(None);
        }
        self.registry.check_reading(&self.settings)?;
        let finder = Finder::new(&self.settings);
        let map = Map::read(path.as_ref(), &finder)?;
        let mut outcome = Outcome::default();
        if let Some(warning) = map.warning_on_names(&finder) {
            outcome.record(&warning, self)?;
        }
        let functions = map.functions.iter().enumerate().map(|(index, function)| InstrumentedFunction {
            id: function.id,
            address: function.address,
            sleds: function.sleds,
            name: map.symbols.name(index),
            symbol: map.symbols.mangled(index).map(String::from),
            source: map.source(index),
        });
        let build_id = map.binary.as_ref().and_then(|binary| binary.file.build_id.as_ref());
        Ok(Some(InstrumentationMap {
            functions: functions.collect(),
            is_shared_object: map.is_shared_object,
            build_id: build_id.map(|id| Value::Blob(id).to_string()),
            outcome,
        }))
    }
}

impl InstrumentationMap {
    /// The object that `info EXECUTABLE --json` prints.
    pub fn to_json(&self) -> String {
        let functions: Vec<_> = self.functions.iter().map(Record::json).collect();
        json_text(&json!({"shared_object": self.is_shared_object, "build_id": self.build_id, "functions": functions}))
    }
}

impl Display for InstrumentationMap {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let sort = if self.is_shared_object { "A shared object" } else { "An executable" };
        let build = self.build_id.as_ref().map(|id| format!(", of build {}", printable(id))).unwrap_or_default();
        writeln!(f, "{sort} with {}{build}\n", counted(self.functions.len() as u64, "instrumented function"))?;
        let row = |function: &InstrumentedFunction| {
            let source = function.source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default();
            let name = function.name.as_deref().unwrap_or("(no symbol)");
            vec![
                function.id.to_string(),
                format!("{:#x}", function.address),
                function.sleds.to_string(),
                format!("{name}{source}"),
            ]
        };
        let titles = ["id", "address", "sleds", "function"].map(String::from).into();
        text_table::write(f, "", &std::iter::once(titles).chain(self.functions.iter().map(row)).collect::<Vec<_>>())
    }
}

impl Record for InstrumentedFunction {
    fn cells(&self) -> Vec<(&'static str, Cell<'_>)> {
        vec![
            ("id", number(self.id.into())),
            ("address", number(self.address)),
            ("sleds", number(self.sleds.into())),
            ("name", text(&self.name)),
            ("symbol", text(&self.symbol)),
            ("source", text(&self.source)),
        ]
    }
}
