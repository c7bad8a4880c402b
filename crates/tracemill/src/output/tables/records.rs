//! Tables whose rows are [`Record`]s.

use arrow_schema::{DataType, SchemaRef};

use super::column::Rows;
use super::types::{schema, time_type};
use crate::analysis::results::Results;
use crate::output::record::{Cell, Record};

/// An output that gathers rows.
pub trait Gathering: Results {
    fn rows(&mut self) -> &mut Rows;
}

pub struct RecordTable {
    pub rows: Rows,
}

pub fn record_schema<R: Record>(has_wide_times: bool) -> SchemaRef {
    let ty = |cell| match cell {
        Cell::Time(_) => time_type(has_wide_times),
        Cell::Number(_) => DataType::UInt64,
        Cell::Real(_) => DataType::Float64,
        Cell::Text(_) => DataType::Utf8,
        Cell::Flag(_) => DataType::Boolean,
    };
    schema(R::default().cells().into_iter().map(|(key, cell)| (key.into(), ty(cell))))
}

impl RecordTable {
    pub fn new(schema: SchemaRef) -> Self {
        Self { rows: Rows::new(schema) }
    }

    pub fn add(&mut self, row: &impl Record) {
        for (column, (_, cell)) in self.rows.columns.iter_mut().zip(row.cells()) {
            match cell {
                Cell::Time(Some(time)) => column.time(time),
                Cell::Number(Some(number)) => column.word(number),
                Cell::Real(Some(number)) => column.word(number.to_bits()),
                Cell::Text(Some(text)) => column.bytes(text.as_bytes()),
                Cell::Flag(Some(flag)) => column.word(flag.into()),
                _ => column.null(),
            }
        }
        self.rows.count += 1;
    }
}
