//! A table's schema in Parquet's terms. Every column is optional, and a list has the standard three levels.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, Schema};
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type};

/// The bytes of a time that does not fit 64 bits.
const WIDE_TIME_BYTES: i32 = 16;

pub fn descriptor(schema: &Schema) -> Result<SchemaDescriptor> {
    let root = Type::group_type_builder("arrow_schema").with_fields(members(schema.fields())?).build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

/// How the values of a column that has no children are stored.
pub fn physical(ty: &DataType) -> Physical {
    match ty {
        DataType::Boolean => Physical::BOOLEAN,
        DataType::Int64 | DataType::UInt64 => Physical::INT64,
        DataType::Float32 => Physical::FLOAT,
        DataType::Float64 => Physical::DOUBLE,
        DataType::Utf8 | DataType::Binary => Physical::BYTE_ARRAY,
        DataType::Decimal128(..) => Physical::FIXED_LEN_BYTE_ARRAY,
        _ => Physical::INT32,
    }
}

fn members(fields: &Fields) -> Result<Vec<Arc<Type>>> {
    fields.iter().map(member).collect()
}

fn member(field: &FieldRef) -> Result<Arc<Type>> {
    let group = || Type::group_type_builder(field.name()).with_repetition(Repetition::OPTIONAL);
    let leaf = |logical| {
        let leaf = Type::primitive_type_builder(field.name(), physical(field.data_type()));
        leaf.with_repetition(Repetition::OPTIONAL).with_logical_type(logical)
    };
    let integer = |bit_width, is_signed| leaf(Some(LogicalType::Integer { bit_width, is_signed })).build();
    let ty = match field.data_type() {
        DataType::Struct(fields) => group().with_fields(members(fields)?).build(),
        DataType::List(element) => {
            let repeated = Type::group_type_builder("list").with_repetition(Repetition::REPEATED);
            let repeated = Arc::new(repeated.with_fields(vec![member(element)?]).build()?);
            group().with_logical_type(Some(LogicalType::List)).with_fields(vec![repeated]).build()
        }
        DataType::Null => leaf(Some(LogicalType::Unknown)).build(),
        DataType::Utf8 => leaf(Some(LogicalType::String)).build(),
        DataType::Int8 => integer(8, true),
        DataType::Int16 => integer(16, true),
        DataType::UInt8 => integer(8, false),
        DataType::UInt16 => integer(16, false),
        DataType::UInt32 => integer(32, false),
        DataType::UInt64 => integer(64, false),
        &DataType::Decimal128(precision, scale) => {
            let (precision, scale) = (precision.into(), scale.into());
            let decimal = leaf(Some(LogicalType::Decimal { precision, scale }));
            decimal.with_length(WIDE_TIME_BYTES).with_precision(precision).with_scale(scale).build()
        }
        _ => leaf(None).build(),
    };
    ty.map(Arc::new)
}
