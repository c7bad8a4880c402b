//! Columns as Arrow's arrays.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, DictionaryArray, ListArray, NullArray, PrimitiveArray, RecordBatch,
    StringArray, StructArray,
};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType};
use tracemill_core::{Error, Result};

use super::column::{Column, Form, Rows};
use super::types::WIDE_TIME;

/// Copies the rows out and clears them, so that their own memory stays warm for the next batch.
pub fn take_batch(rows: &mut Rows) -> Result<RecordBatch> {
    rows.complete()?;
    let arrays = rows.columns.iter().map(array).collect::<Result<_, _>>();
    rows.clear();
    arrays.and_then(|arrays| RecordBatch::try_new(rows.schema.clone(), arrays)).map_err(Error::new)
}

fn array(column: &Column) -> Result<ArrayRef, ArrowError> {
    let ends = || OffsetBuffer::new(column.ends.clone().into());
    Ok(match &column.ty {
        DataType::Boolean => {
            Arc::new(BooleanArray::new(column.words.iter().map(|&word| word != 0).collect(), nulls(column)))
        }
        DataType::Int8 => Arc::new(numbers::<Int8Type>(column, |word| word as _)),
        DataType::Int16 => Arc::new(numbers::<Int16Type>(column, |word| word as _)),
        DataType::Int32 => Arc::new(numbers::<Int32Type>(column, |word| word as _)),
        DataType::Int64 => Arc::new(numbers::<Int64Type>(column, |word| word as _)),
        DataType::UInt8 => Arc::new(numbers::<UInt8Type>(column, |word| word as _)),
        DataType::UInt16 => Arc::new(numbers::<UInt16Type>(column, |word| word as _)),
        DataType::UInt32 => Arc::new(numbers::<UInt32Type>(column, |word| word as _)),
        DataType::UInt64 => Arc::new(numbers::<UInt64Type>(column, |word| word)),
        DataType::Float32 => Arc::new(numbers::<Float32Type>(column, |word| f32::from_bits(word as u32))),
        DataType::Float64 => Arc::new(numbers::<Float64Type>(column, f64::from_bits)),
        DataType::Decimal128(..) => {
            let times = column.words.chunks(2).map(|halves| i128::from(halves[0]) << 64 | i128::from(halves[1]));
            Arc::new(PrimitiveArray::<Decimal128Type>::new(times.collect(), nulls(column)).with_data_type(WIDE_TIME))
        }
        DataType::Dictionary(..) => {
            let codes = numbers::<Int32Type>(column, |word| word as _);
            Arc::new(DictionaryArray::try_new(codes, Arc::new(dictionary(column)))?)
        }
        DataType::Utf8 if column.form == Form::Codes => {
            arrow_select::take::take(&dictionary(column), &numbers::<Int32Type>(column, |word| word as _), None)?
        }
        DataType::Utf8 => {
            let binary = BinaryArray::try_new(ends(), column.bytes.clone().into(), nulls(column))?;
            let lossy = |_| binary.iter().map(|text| text.map(String::from_utf8_lossy)).collect();
            Arc::new(StringArray::try_from_binary(binary.clone()).unwrap_or_else(lossy))
        }
        DataType::Binary => Arc::new(BinaryArray::try_new(ends(), column.bytes.clone().into(), nulls(column))?),
        DataType::List(element) => {
            Arc::new(ListArray::try_new(element.clone(), ends(), array(&column.children[0])?, nulls(column))?)
        }
        DataType::Struct(fields) => {
            let members = column.children.iter().map(array).collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new(fields.clone(), members, nulls(column))?)
        }
        _ => Arc::new(NullArray::new(column.len)),
    })
}

fn numbers<T: ArrowPrimitiveType>(column: &Column, cast: impl Fn(u64) -> T::Native) -> PrimitiveArray<T> {
    PrimitiveArray::new(column.words.iter().map(|&word| cast(word)).collect::<Vec<_>>().into(), nulls(column))
}

/// A null has the code zero, so there is always such an entry.
fn dictionary(column: &Column) -> StringArray {
    match column.dictionary.texts() {
        [] => StringArray::from(vec![""]),
        texts => StringArray::from_iter_values(texts.iter().map(|text| String::from_utf8_lossy(text))),
    }
}

fn nulls(column: &Column) -> Option<NullBuffer> {
    if column.nulls.is_empty() {
        return None;
    }
    let mut is_valid = BooleanBufferBuilder::new(column.len);
    for nulls in column.nulls.within(0..column.len) {
        is_valid.append_n(nulls.start - is_valid.len(), true);
        is_valid.append_n(nulls.len(), false);
    }
    is_valid.append_n(column.len - is_valid.len(), true);
    Some(is_valid.finish().into())
}
