//! Columns that are filled straight from slots.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, ListArray, NullArray, PrimitiveArray, RecordBatch, StringArray, StructArray,
};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use foldhash::{HashMap, HashSet};
use tracemill_core::{Error, Int, Nanos, Slots, Type, Value};
use wide::{CmpEq, i8x16};

use crate::engine::field::ThreadFacts;

/// The type of times when some do not fit 64 bits.
const WIDE_TIME: DataType = DataType::Decimal128(38, 0);

/// The columns of one table.
pub struct Rows {
    schema: SchemaRef,
    pub columns: Vec<Column>,
    pub count: usize,
}

pub struct Column {
    ty: DataType,
    nulls: NullBufferBuilder,
    /// A number's slot, or the halves of a wide time.
    words: Vec<u64>,
    /// Where each string or list ends.
    ends: Vec<i32>,
    bytes: Vec<u8>,
    children: Vec<Column>,
    /// Labels by slot, for those met lately.
    labels: Vec<Option<(Int, u64, Option<String>)>>,
    overflowed: bool,
}

/// Gives out column names that differ in more than case, since SQL ignores it.
#[derive(Default)]
pub struct Namer {
    /// In lower case.
    taken: HashSet<String>,
    /// For each name that was numbered, in lower case, the last number that was tried.
    numbers: HashMap<String, u64>,
}

impl Namer {
    /// `name`, or else that after `prefix`, or else that with a number.
    pub fn name(&mut self, name: &str, prefix: &str) -> String {
        for plain in [name.into(), format!("{prefix}{name}")] {
            if !plain.is_empty() && self.taken.insert(plain.to_lowercase()) {
                return plain;
            }
        }
        let number = self.numbers.entry(name.to_lowercase()).or_insert(1);
        loop {
            *number += 1;
            let numbered = format!("{name}_{number}");
            if self.taken.insert(numbered.to_lowercase()) {
                return numbered;
            }
        }
    }
}

pub fn time_type(is_wide: bool) -> DataType {
    if is_wide { WIDE_TIME } else { DataType::Int64 }
}

/// The type of a column that [`Column::thread`] fills.
pub fn thread_type() -> DataType {
    use DataType::{UInt64, Utf8};
    let members = [("tid", UInt64), ("pid", UInt64), ("name", Utf8), ("process", Utf8)];
    DataType::Struct(members.into_iter().map(|(name, ty)| Field::new(name, ty, true)).collect())
}

pub fn is_labelled(ty: &Type) -> bool {
    matches!(ty, Type::Int(int) if int.has_labels())
}

/// A member's type. An enumeration is its integer here, and its label is the next member.
pub fn member_type(ty: &Type) -> DataType {
    use DataType::*;
    let structure = |members: &mut dyn Iterator<Item = (&str, DataType)>| {
        let mut namer = Namer::default();
        Struct(members.map(|(name, ty)| Field::new(namer.name(name, ""), ty, true)).collect())
    };
    let alone = |ty: &Type| {
        if is_labelled(ty) {
            structure(&mut [("value", member_type(ty)), ("label", Utf8)].into_iter())
        } else {
            member_type(ty)
        }
    };
    match ty {
        Type::Null => Null,
        Type::Bool => Boolean,
        Type::Int(int) => {
            let sizes = if int.signed { [Int8, Int16, Int32, Int64] } else { [UInt8, UInt16, UInt32, UInt64] };
            sizes[int.bits.max(8).next_power_of_two().ilog2() as usize - 3].clone()
        }
        Type::Float(bits) => {
            if *bits == 64 {
                Float64
            } else {
                Float32
            }
        }
        Type::Wide(_) | Type::Text { .. } => Utf8,
        Type::Blob => Binary,
        Type::Struct(members) if members.is_empty() => Null,
        Type::Struct(members) => {
            let label = |name: &str, ty| is_labelled(ty).then(|| (format!("{name}_label"), Utf8));
            let all: Vec<_> = members
                .iter()
                .flat_map(|m| [Some((m.name.clone(), member_type(&m.ty))), label(&m.name, &m.ty)])
                .flatten()
                .collect();
            structure(&mut all.iter().map(|(name, ty)| (name.as_str(), ty.clone())))
        }
        Type::Array(array) => DataType::new_list(alone(&array.element), true),
        Type::Variant(variant) => {
            structure(&mut variant.choices.iter().map(|choice| (choice.label.name.as_str(), alone(&choice.ty))))
        }
        Type::Optional(content) => alone(content),
    }
}

pub fn schema(fields: impl Iterator<Item = (String, DataType)>) -> SchemaRef {
    Arc::new(Schema::new(fields.map(|(name, ty)| Field::new(name, ty, true)).collect::<Vec<_>>()))
}

impl Rows {
    pub fn new(schema: SchemaRef) -> Self {
        Self { columns: schema.fields().iter().map(|field| Column::new(field.data_type())).collect(), schema, count: 0 }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn finish(&mut self) -> Result<RecordBatch, Error> {
        if self.columns.iter().any(|column| column.overflowed) {
            return Err(Error::new("a time does not fit the 64 bits of the `ts` column")
                .advise("Move it into range with --clock-offset."));
        }
        for column in &mut self.columns {
            column.pad_to(self.count);
        }
        self.count = 0;
        let columns = self.columns.iter_mut().map(Column::finish).collect::<Result<_, _>>();
        columns.and_then(|columns| RecordBatch::try_new(self.schema(), columns)).map_err(Error::new)
    }
}

impl Column {
    fn new(ty: &DataType) -> Self {
        let children = match ty {
            DataType::Struct(fields) => fields.iter().map(|field| Self::new(field.data_type())).collect(),
            DataType::List(element) => vec![Self::new(element.data_type())],
            _ => Vec::new(),
        };
        let (words, bytes, labels) = Default::default();
        Self {
            ty: ty.clone(),
            nulls: NullBufferBuilder::new(0),
            words,
            ends: vec![0],
            bytes,
            children,
            labels,
            overflowed: false,
        }
    }

    #[inline(always)]
    pub fn word(&mut self, word: u64) {
        self.words.push(word);
        self.nulls.append_non_null();
    }

    #[inline(always)]
    pub fn time(&mut self, time: Nanos) {
        if matches!(self.ty, DataType::Int64) {
            self.overflowed |= i64::try_from(time).is_err()
        } else {
            self.words.push((time >> 64) as u64)
        }
        self.word(time as u64);
    }

    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len() as i32);
        self.nulls.append_non_null();
    }

    #[inline(always)]
    pub fn words(&mut self, words: impl ExactSizeIterator<Item = u64>) {
        self.nulls.append_n_non_nulls(words.len());
        self.words.extend(words);
    }

    #[inline(always)]
    pub fn texts<'a>(&mut self, texts: impl ExactSizeIterator<Item = &'a [u8]>) {
        self.nulls.append_n_non_nulls(texts.len());
        self.ends.extend(texts.map(|text| {
            self.bytes.extend_from_slice(text);
            self.bytes.len() as i32
        }));
    }

    pub fn repeat(&mut self, text: &[u8], count: usize) {
        let (start, end) = (self.bytes.len(), self.bytes.len() + count * text.len());
        self.nulls.append_n_non_nulls(count);
        self.ends.extend((1..count + 1).map(|nth| (start + nth * text.len()) as i32));
        self.bytes.extend_from_slice(if count > 0 { text } else { &[] });
        while self.bytes.len() < end {
            self.bytes.extend_from_within(start..self.bytes.len().min(start + end - self.bytes.len()));
        }
    }

    #[inline(always)]
    pub fn times(&mut self, times: impl ExactSizeIterator<Item = Nanos>) {
        if self.ty != DataType::Int64 {
            return times.for_each(|time| self.time(time));
        }
        let mut overflowed = false;
        self.words(times.map(|time| {
            overflowed |= i64::try_from(time).is_err();
            time as u64
        }));
        self.overflowed |= overflowed;
    }

    /// [`Column::member`] for many values.
    #[inline(always)]
    pub fn members<'a>(&mut self, ty: &Type, all: impl ExactSizeIterator<Item = Slots<'a>>) {
        match ty {
            Type::Int(_) | Type::Bool | Type::Float(32 | 64) => self.words(all.map(|mut slots| slots.take())),
            Type::Text { padded, .. } => {
                self.nulls.append_n_non_nulls(all.len());
                all.for_each(|slots| self.text(slots, *padded));
            }
            _ => all.for_each(|mut slots| self.compound(ty, &mut slots)),
        }
    }

    /// Most texts are short, and a copy of fixed size is quicker than a call.
    #[inline(always)]
    fn text(&mut self, mut slots: Slots<'_>, padded: bool) {
        let ((tail, len), start) = ({ slots }.bytes_and_beyond(), self.bytes.len());
        let short = tail.first_chunk::<16>().map(|chunk| {
            let zeros =
                if padded { i8x16::new(chunk.map(|byte| byte as i8)).cmp_eq(i8x16::ZERO).move_mask() } else { 0 };
            (chunk, if zeros == 0 { len } else { len.min(zeros.trailing_zeros() as usize) })
        });
        match short {
            Some((chunk, len @ ..=16)) => {
                self.bytes.extend_from_slice(chunk);
                self.bytes.truncate(start + len);
            }
            _ => self.bytes.extend_from_slice(slots.text(padded)),
        }
        self.ends.push(self.bytes.len() as i32);
    }

    /// Adds nulls until there are `rows` values.
    #[inline(always)]
    pub fn pad_to(&mut self, rows: usize) {
        if self.nulls.len() < rows {
            self.add_nulls(rows - self.nulls.len());
        }
    }

    fn add_nulls(&mut self, count: usize) {
        match self.ty {
            DataType::Struct(_) => self.children.iter_mut().for_each(|child| child.add_nulls(count)),
            DataType::List(_) | DataType::Utf8 | DataType::Binary => {
                self.ends.resize(self.ends.len() + count, self.ends[self.ends.len() - 1]);
            }
            DataType::Decimal128(..) => self.words.resize(self.words.len() + 2 * count, 0),
            _ => self.words.resize(self.words.len() + count, 0),
        }
        self.nulls.append_n_nulls(count);
    }

    /// Adds a structure, and gives its members' columns, each of which must get one value.
    pub fn structure(&mut self) -> &mut [Self] {
        self.nulls.append_non_null();
        &mut self.children
    }

    pub fn thread(&mut self, thread: &ThreadFacts<'_>) {
        let [tid, pid, name, process] = self.structure() else { return };
        for (column, id) in [(tid, thread.tid), (pid, thread.pid)] {
            if let Some(id) = id { column.word(id) } else { column.null() }
        }
        for (column, text) in [(name, thread.name), (process, thread.process)] {
            if let Some(text) = text { column.bytes(text.as_bytes()) } else { column.null() }
        }
    }

    pub fn null(&mut self) {
        match self.ty {
            DataType::Struct(_) => self.children.iter_mut().for_each(Self::null),
            DataType::List(_) | DataType::Utf8 | DataType::Binary => self.ends.push(self.ends[self.ends.len() - 1]),
            DataType::Decimal128(..) => self.words.extend([0, 0]),
            DataType::Null => {}
            _ => self.words.push(0),
        }
        self.nulls.append_null();
    }

    /// The labels of a value, joined by `|`; null if it has none.
    pub fn label(&mut self, ty: &Type, slots: Slots<'_>) {
        let (Type::Int(int), slot) = (ty, { slots }.take()) else { return self.null() };
        self.labels.resize(64, None);
        let known = self.labels[slot as usize % 64]
            .take()
            .filter(|known| known.1 == slot && known.0.is(int))
            .unwrap_or_else(|| {
                let labels = if let Value::Enum(value) = Value::read(ty, slots) { value.labels() } else { Vec::new() };
                (int.clone(), slot, (!labels.is_empty()).then(|| labels.join("|")))
            });
        match &known.2 {
            Some(label) => self.bytes(label.as_bytes()),
            None => self.null(),
        }
        self.labels[slot as usize % 64] = Some(known);
    }

    /// Takes a value whose column has its [`member_type`].
    #[inline(always)]
    pub fn member(&mut self, ty: &Type, slots: &mut Slots<'_>) {
        match ty {
            Type::Int(_) | Type::Bool | Type::Float(32 | 64) => self.word(slots.take()),
            Type::Text { padded, .. } => self.bytes(slots.text(*padded)),
            _ => self.compound(ty, slots),
        }
    }

    fn compound(&mut self, ty: &Type, slots: &mut Slots<'_>) {
        match ty {
            Type::Blob => return self.bytes(slots.bytes()),
            Type::Wide(_) => return (self.bytes(Value::read(ty, *slots).to_string().as_bytes()), slots.advance(1)).0,
            Type::Float(bits) => return self.word((Type::float(*bits, slots.take()) as f32).to_bits().into()),
            Type::Optional(content) if slots.take() != 0 => return self.alone(content, slots),
            Type::Struct(members) if !members.is_empty() => {
                let mut columns = &mut self.children[..];
                members.iter().for_each(|member| columns = Self::fill(std::mem::take(&mut columns), &member.ty, slots));
            }
            Type::Array(array) => {
                let count = array.length.unwrap_or_else(|| slots.take());
                if matches!(&array.element, Type::Int(int) if !int.has_labels()) {
                    self.children[0].words((0..count as usize).map(|_| slots.take()));
                } else {
                    (0..count).for_each(|_| self.children[0].alone(&array.element, slots));
                }
                self.ends.push(self.children[0].nulls.len() as i32);
            }
            Type::Variant(variant) => {
                let chosen = slots.take() as usize;
                for (index, column) in self.children.iter_mut().enumerate() {
                    if index == chosen { column.alone(&variant.choices[index].ty, slots) } else { column.null() }
                }
            }
            _ => return self.null(),
        }
        self.nulls.append_non_null();
    }

    /// Takes a value that is no member, so that a label needs a structure.
    #[inline(always)]
    fn alone(&mut self, ty: &Type, slots: &mut Slots<'_>) {
        if !is_labelled(ty) {
            return self.member(ty, slots);
        }
        Self::fill(&mut self.children, ty, slots);
        self.nulls.append_non_null();
    }

    /// Fills a member's column and any label's, and gives the columns after them.
    fn fill<'a>(columns: &'a mut [Self], ty: &Type, slots: &mut Slots<'_>) -> &'a mut [Self] {
        if is_labelled(ty) {
            columns[1].label(ty, *slots);
        }
        columns[0].member(ty, slots);
        &mut columns[1 + usize::from(is_labelled(ty))..]
    }

    /// Copies the values out, so that the column's own memory stays warm for the next batch.
    fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        fn numbers<T: ArrowPrimitiveType>(
            words: &[u64],
            nulls: Option<NullBuffer>,
            cast: impl Fn(u64) -> T::Native,
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(words.iter().map(|&word| cast(word)).collect::<Vec<_>>().into(), nulls))
        }
        if i32::try_from(self.bytes.len().max(self.nulls.len())).is_err() {
            return Err(ArrowError::MemoryError("a column has over 2 GiB in one batch".into()));
        }
        let (count, nulls, words) = (self.nulls.len(), self.nulls.finish(), &self.words[..]);
        let ends = OffsetBuffer::new(self.ends.clone().into());
        let array: ArrayRef = match &self.ty {
            DataType::Boolean => Arc::new(BooleanArray::new(words.iter().map(|&word| word != 0).collect(), nulls)),
            DataType::Int8 => numbers::<Int8Type>(words, nulls, |word| word as _),
            DataType::Int16 => numbers::<Int16Type>(words, nulls, |word| word as _),
            DataType::Int32 => numbers::<Int32Type>(words, nulls, |word| word as _),
            DataType::Int64 => numbers::<Int64Type>(words, nulls, |word| word as _),
            DataType::UInt8 => numbers::<UInt8Type>(words, nulls, |word| word as _),
            DataType::UInt16 => numbers::<UInt16Type>(words, nulls, |word| word as _),
            DataType::UInt32 => numbers::<UInt32Type>(words, nulls, |word| word as _),
            DataType::UInt64 => numbers::<UInt64Type>(words, nulls, |word| word),
            DataType::Float32 => numbers::<Float32Type>(words, nulls, |word| f32::from_bits(word as u32)),
            DataType::Float64 => numbers::<Float64Type>(words, nulls, f64::from_bits),
            DataType::Decimal128(..) => {
                let times: Vec<_> =
                    words.chunks(2).map(|halves| i128::from(halves[0]) << 64 | i128::from(halves[1])).collect();
                Arc::new(PrimitiveArray::<Decimal128Type>::new(times.into(), nulls).with_data_type(WIDE_TIME))
            }
            DataType::Binary | DataType::Utf8 => {
                let binary = BinaryArray::try_new(ends, self.bytes.clone().into(), nulls)?;
                let lossy = |_| binary.iter().map(|text| text.map(String::from_utf8_lossy)).collect();
                if self.ty == DataType::Binary {
                    Arc::new(binary)
                } else {
                    Arc::new(StringArray::try_from_binary(binary.clone()).unwrap_or_else(lossy))
                }
            }
            DataType::List(element) => {
                Arc::new(ListArray::try_new(element.clone(), ends, self.children[0].finish()?, nulls)?)
            }
            DataType::Struct(fields) => Arc::new(StructArray::try_new(
                fields.clone(),
                self.children.iter_mut().map(Self::finish).collect::<Result<_, _>>()?,
                nulls,
            )?),
            _ => Arc::new(NullArray::new(count)),
        };
        self.words.clear();
        self.bytes.clear();
        self.ends.truncate(1);
        Ok(array)
    }
}
