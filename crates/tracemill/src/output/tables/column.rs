//! Columns that are filled straight from slots. Arrow's arrays and Parquet's pages are both made of these.
//!
//! A null has a place like any other value: a zero, an empty text or list, or a null in each member of a structure.

use arrow_schema::{DataType, SchemaRef};
use tracemill_core::{Error, Event, Int, Locator, Nanos, Result, Slots, Type, Value};
use wide::{CmpEq, i8x16};

use super::dictionary::Dictionary;
use super::nulls::Nulls;
use super::types::is_labelled;
use crate::engine::field::ThreadFacts;

/// How many labels or codes a column keeps at hand.
const RECENT: usize = 64;

/// The columns of one table.
pub struct Rows {
    pub schema: SchemaRef,
    pub columns: Vec<Column>,
    pub count: usize,
}

pub struct Column {
    pub ty: DataType,
    pub form: Form,
    /// How many values it has, with the nulls.
    pub len: usize,
    pub nulls: Nulls,
    pub words: Vec<u64>,
    /// A zero, and then where each text or list ends.
    pub ends: Vec<i32>,
    pub bytes: Vec<u8>,
    pub dictionary: Dictionary,
    pub children: Vec<Column>,
    recent_labels: Vec<Option<Labelled>>,
    recent_codes: Vec<Option<KeyedCode>>,
    overflowed: bool,
}

/// Where a column keeps its values.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Nowhere: all are null.
    Nothing,
    /// A number's slot, in `words`.
    Words,
    /// The high half and then the low one, in `words`.
    WideTimes,
    /// In `bytes`, up to their `ends`.
    Bytes,
    /// In `words`, as the codes of texts in the `dictionary`.
    Codes,
    /// In the one child, up to their `ends`.
    List,
    /// In a child for each member.
    Structure,
}

/// A value of an enumeration, and its labels as one text.
#[derive(Clone)]
struct Labelled {
    int: Int,
    slot: u64,
    text: Option<String>,
}

#[derive(Clone, Copy)]
struct KeyedCode {
    key: u32,
    code: u32,
}

impl Rows {
    pub fn new(schema: SchemaRef) -> Self {
        Self { columns: schema.fields().iter().map(|field| Column::new(field.data_type())).collect(), schema, count: 0 }
    }

    /// Brings the columns that have fallen behind to the full count, so that they can be read.
    pub fn complete(&mut self) -> Result<()> {
        for column in &mut self.columns {
            column.pad_to(self.count);
            column.check()?;
        }
        Ok(())
    }

    /// Drops the values, and keeps the memory.
    pub fn clear(&mut self) {
        self.count = 0;
        self.columns.iter_mut().for_each(Column::clear);
    }
}

impl Column {
    fn new(ty: &DataType) -> Self {
        let (form, children) = match ty {
            DataType::Null => (Form::Nothing, Vec::new()),
            DataType::Decimal128(..) => (Form::WideTimes, Vec::new()),
            DataType::Utf8 | DataType::Binary => (Form::Bytes, Vec::new()),
            DataType::List(element) => (Form::List, vec![Self::new(element.data_type())]),
            DataType::Struct(fields) => {
                (Form::Structure, fields.iter().map(|field| Self::new(field.data_type())).collect())
            }
            _ => (Form::Words, Vec::new()),
        };
        Self {
            ty: ty.clone(),
            form,
            len: 0,
            nulls: Nulls::default(),
            words: Vec::new(),
            ends: vec![0],
            bytes: Vec::new(),
            dictionary: Dictionary::default(),
            children,
            recent_labels: Vec::new(),
            recent_codes: Vec::new(),
            overflowed: false,
        }
    }

    fn check(&self) -> Result<()> {
        if self.overflowed {
            return Err(Error::new("a time does not fit the 64 bits of the `ts` column")
                .advise("Move it into range with --clock-offset."));
        }
        if i32::try_from(self.bytes.len().max(self.len)).is_err() {
            return Err(Error::new("a column has over 2 GiB in one batch"));
        }
        self.children.iter().try_for_each(Self::check)
    }

    fn clear(&mut self) {
        self.len = 0;
        self.nulls.clear();
        self.words.clear();
        self.ends.truncate(1);
        self.bytes.clear();
        self.dictionary.clear();
        self.recent_codes.clear();
        self.children.iter_mut().for_each(Self::clear);
    }

    #[inline(always)]
    pub fn word(&mut self, word: u64) {
        self.words.push(word);
        self.len += 1;
    }

    #[inline(always)]
    pub fn time(&mut self, time: Nanos) {
        if self.form == Form::WideTimes {
            self.words.push((time >> 64) as u64);
        } else {
            self.overflowed |= i64::try_from(time).is_err();
        }
        self.word(time as u64);
    }

    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len() as i32);
        self.len += 1;
    }

    #[inline(always)]
    fn words(&mut self, words: impl ExactSizeIterator<Item = u64>) {
        self.len += words.len();
        self.words.extend(words);
    }

    #[inline(always)]
    pub fn numbers(&mut self, numbers: impl ExactSizeIterator<Item = Option<u64>>) {
        let rows = self.len..self.len + numbers.len();
        self.len = rows.end;
        self.words.extend(numbers.zip(rows).map(|(number, row)| {
            number.unwrap_or_else(|| {
                self.nulls.add(row..row + 1);
                0
            })
        }));
    }

    #[inline(always)]
    pub fn times(&mut self, times: impl ExactSizeIterator<Item = Option<Nanos>>) {
        if self.form == Form::WideTimes {
            return times.for_each(|time| if let Some(time) = time { self.time(time) } else { self.null() });
        }
        let mut overflowed = false;
        self.numbers(times.map(|time| {
            overflowed |= i64::try_from(time?).is_err();
            Some(time? as u64)
        }));
        self.overflowed |= overflowed;
    }

    /// Adds the text of each item, to a column of [`Form::Codes`]. Items that have the same key have the same text.
    #[inline(always)]
    pub fn codes<'a, T: Copy>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        key: impl Fn(T) -> Option<u32>,
        text: impl Fn(T) -> Option<&'a [u8]>,
    ) {
        let mut dictionary = std::mem::take(&mut self.dictionary);
        let mut recent = std::mem::take(&mut self.recent_codes);
        recent.resize(RECENT, None);
        self.numbers(items.map(|item| {
            let Some(key) = key(item) else { return Some(dictionary.code(text(item)?) as u64) };
            let known = &mut recent[key as usize % RECENT];
            let code = match known {
                Some(known) if known.key == key => known.code,
                _ => known.insert(KeyedCode { key, code: dictionary.code(text(item)?) as u32 }).code,
            };
            Some(code.into())
        }));
        self.dictionary = dictionary;
        self.recent_codes = recent;
    }

    /// The same for one text, `count` times.
    pub fn repeat_code(&mut self, text: &[u8], count: usize) {
        self.words.resize(self.words.len() + count, self.dictionary.code(text) as u64);
        self.len += count;
    }

    /// Adds texts that stand one after another in `joined`. Each has its end there, or is null.
    pub fn joined_texts(&mut self, joined: &[u8], ends: &[Option<usize>]) {
        let start = self.bytes.len();
        let mut last_end = 0;
        self.bytes.extend_from_slice(joined);
        self.ends.extend(ends.iter().zip(self.len..).map(|(end, row)| {
            match end {
                Some(end) => last_end = *end,
                None => self.nulls.add(row..row + 1),
            }
            (start + last_end) as i32
        }));
        self.len += ends.len();
    }

    /// Adds one field of many events. Each usual place has a loop of its own.
    pub fn fields<'a>(&mut self, field: &Locator, events: impl ExactSizeIterator<Item = Event<'a>>) {
        let after = |mut slots: Slots<'a>, offset| {
            slots.advance(offset);
            slots
        };
        match (field.fixed_offset(), field.shared) {
            (Some(offset), false) => self.members(&field.ty, events.map(|event| after(event.slots(), offset))),
            (Some(offset), true) => self.members(&field.ty, events.map(|event| after(event.shared_slots(), offset))),
            (None, _) => self.members(&field.ty, events.map(|event| field.slots(event))),
        }
    }

    /// [`Column::member`] for many values.
    #[inline(always)]
    fn members<'a>(&mut self, ty: &Type, all: impl ExactSizeIterator<Item = Slots<'a>>) {
        match ty {
            Type::Int(_) | Type::Bool | Type::Float(32 | 64) => self.words(all.map(|mut slots| slots.take())),
            Type::Text { padded, .. } => {
                self.len += all.len();
                all.for_each(|slots| self.put_text(slots, *padded));
            }
            _ => all.for_each(|mut slots| self.compound(ty, &mut slots)),
        }
    }

    /// Most texts are short, and a copy of fixed size is quicker than a call.
    #[inline(always)]
    fn put_text(&mut self, mut slots: Slots<'_>, padded: bool) {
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
        if self.len < rows {
            self.add_nulls(rows - self.len);
        }
    }

    pub fn null(&mut self) {
        self.add_nulls(1);
    }

    fn add_nulls(&mut self, count: usize) {
        match self.form {
            Form::Nothing => {}
            Form::Words | Form::Codes => self.words.resize(self.words.len() + count, 0),
            Form::WideTimes => self.words.resize(self.words.len() + 2 * count, 0),
            Form::Bytes | Form::List => self.ends.resize(self.ends.len() + count, self.ends[self.ends.len() - 1]),
            Form::Structure => self.children.iter_mut().for_each(|child| child.add_nulls(count)),
        }
        self.nulls.add(self.len..self.len + count);
        self.len += count;
    }

    /// Adds a structure, and gives its members' columns, each of which must get one value.
    pub fn structure(&mut self) -> &mut [Self] {
        self.len += 1;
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

    /// The labels of a value, joined by `|`; null if it has none.
    pub fn label(&mut self, ty: &Type, slots: Slots<'_>) {
        let (Type::Int(int), slot) = (ty, { slots }.take()) else { return self.null() };
        let place = slot as usize % RECENT;
        self.recent_labels.resize(RECENT, None);
        let known = self.recent_labels[place].take().filter(|known| known.slot == slot && known.int.is(int));
        let known = known.unwrap_or_else(|| {
            let labels = if let Value::Enum(value) = Value::read(ty, slots) { value.labels() } else { Vec::new() };
            Labelled { int: int.clone(), slot, text: (!labels.is_empty()).then(|| labels.join("|")) }
        });
        match &known.text {
            Some(text) => self.bytes(text.as_bytes()),
            None => self.null(),
        }
        self.recent_labels[place] = Some(known);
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
            Type::Wide(_) => {
                self.bytes(Value::read(ty, *slots).to_string().as_bytes());
                return slots.advance(1);
            }
            Type::Float(bits) => return self.word((Type::float(*bits, slots.take()) as f32).to_bits().into()),
            Type::Optional(content) if slots.take() != 0 => return self.alone(content, slots),
            Type::Struct(members) if !members.is_empty() => {
                let mut columns = &mut self.children[..];
                members.iter().for_each(|member| columns = Self::fill(std::mem::take(&mut columns), &member.ty, slots));
            }
            Type::Array(array) => {
                let count = array.length.unwrap_or_else(|| slots.take());
                if matches!(&array.element, Type::Int(int) if !int.has_labels()) {
                    self.children[0].words(slots.take_many(count as usize).iter().copied());
                } else {
                    (0..count).for_each(|_| self.children[0].alone(&array.element, slots));
                }
                self.ends.push(self.children[0].len as i32);
            }
            Type::Variant(variant) => {
                let chosen = slots.take() as usize;
                for (index, column) in self.children.iter_mut().enumerate() {
                    if index == chosen { column.alone(&variant.choices[index].ty, slots) } else { column.null() }
                }
            }
            _ => return self.null(),
        }
        self.len += 1;
    }

    /// Takes a value that is no member, so that a label needs a structure.
    #[inline(always)]
    fn alone(&mut self, ty: &Type, slots: &mut Slots<'_>) {
        if !is_labelled(ty) {
            return self.member(ty, slots);
        }
        Self::fill(&mut self.children, ty, slots);
        self.len += 1;
    }

    /// Fills a member's column and any label's, and gives the columns after them.
    fn fill<'a>(columns: &'a mut [Self], ty: &Type, slots: &mut Slots<'_>) -> &'a mut [Self] {
        if is_labelled(ty) {
            columns[1].label(ty, *slots);
        }
        columns[0].member(ty, slots);
        &mut columns[1 + usize::from(is_labelled(ty))..]
    }
}
