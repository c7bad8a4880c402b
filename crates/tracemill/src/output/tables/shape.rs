//! The columns of a table of events: what each holds, its name and its type.

use arrow_schema::{DataType, SchemaRef};
use foldhash::{HashMap, HashSet};
use tracemill_core::{EventClass, Kind, Layout, Member, Result, Scope};

use super::limits::{MAX_ADDED_COLUMNS, MAX_TABLE_COLUMNS, too_many};
use super::types::{Namer, is_labelled, member_type, schema, thread_type, time_type};
use crate::engine::field::{Access, KEYS};

#[derive(Clone)]
pub struct Shape {
    pub schema: SchemaRef,
    /// The first columns, which any event may have a value for.
    pub common: Vec<Common>,
    /// The indexes of the others. Each is for the events that have such a member.
    pub own: HashMap<Own, usize>,
    /// How many columns there are, with those nested in others.
    pub width: usize,
    /// Whether the last column is the thread that each event ran in.
    pub has_thread: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Common {
    Time,
    Cycles,
    Stream,
    /// A key that is a text, which is mostly the same for a whole class.
    Text(&'static str),
    /// A key that is one of the event's integers.
    Number(&'static str),
    /// A whole part of the event, as JSON.
    Json(Part),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Own {
    part: Part,
    name: String,
    /// The member's type; `None` for the column of its labels.
    ty: Option<DataType>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Payload,
    Context,
}

impl Shape {
    pub fn of_all(has_wide_times: bool) -> Self {
        let common = KEYS.into_iter().map(Common::of_key).chain([Part::Context, Part::Payload].map(Common::Json));
        Self::new(common.collect(), Vec::new(), has_wide_times)
    }

    /// The columns that any of the classes has, which share one name.
    pub fn of_name(classes: &[EventClass], has_wide_times: bool) -> Result<Self> {
        let applies = |key: &&str| match *key {
            "name" => false,
            "kind" => classes.iter().any(|class| class.trace.has_kinds || class.kind != Kind::Instant),
            _ => classes.iter().any(|class| Access::key(key, class).is_some()),
        };
        let common = KEYS.into_iter().filter(applies).map(Common::of_key).collect();

        let mut own = Vec::new();
        let mut known = HashSet::default();
        let mut class_widths = vec![0; classes.len()];
        for scope in Scope::ALL {
            for (class, class_width) in classes.iter().zip(&mut class_widths) {
                for member in class.layout.members(scope) {
                    for column in Own::of(&class.layout, scope, member).into_iter().flatten() {
                        *class_width += column.width();
                        if known.insert(column.clone()) {
                            own.push(column);
                        }
                    }
                }
            }
        }
        let width: usize = own.iter().map(Own::width).sum();
        let name = &classes[0].name;
        if width > MAX_TABLE_COLUMNS {
            return Err(too_many(MAX_TABLE_COLUMNS, format_args!("columns for the table of `{name}`")));
        }
        if width > class_widths.into_iter().max().unwrap_or(0) + MAX_ADDED_COLUMNS {
            return Err(too_many(
                MAX_ADDED_COLUMNS,
                format_args!("columns that further layouts add to the table of `{name}`"),
            ));
        }
        Ok(Self::new(common, own, has_wide_times))
    }

    pub fn with_thread(self) -> Self {
        let mut namer = Namer::default();
        let known = self.schema.fields().iter().map(|field| (namer.name(field.name(), ""), field.data_type().clone()));
        let mut fields: Vec<_> = known.collect();
        fields.push((namer.name("thread", ""), thread_type()));
        Self {
            schema: schema(fields.into_iter()),
            width: self.width + leaves(&thread_type()),
            has_thread: true,
            ..self
        }
    }

    /// The same with only the columns that have these names, in the order that they have here.
    pub fn only(&self, names: &[String]) -> Self {
        let fields = self.schema.fields();
        let kept: Vec<_> = (0..fields.len()).filter(|&index| names.contains(fields[index].name())).collect();
        let own = self.own.iter().filter_map(|(own, index)| Some((own.clone(), kept.binary_search(index).ok()?)));
        Self {
            schema: schema(kept.iter().map(|&index| (fields[index].name().clone(), fields[index].data_type().clone()))),
            common: kept.iter().filter_map(|&index| self.common.get(index).copied()).collect(),
            own: own.collect(),
            width: kept.iter().map(|&index| leaves(fields[index].data_type())).sum(),
            has_thread: self.has_thread && kept.last() == Some(&(fields.len() - 1)),
        }
    }

    /// The same, with the type of a dictionary for each column that is kept as codes.
    pub fn with_dictionaries(self) -> Self {
        let dictionary = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
        let fields = self.schema.fields().iter().enumerate().map(|(index, field)| {
            let is_coded = self.common.get(index).is_some_and(|common| common.is_coded());
            (field.name().clone(), if is_coded { &dictionary } else { field.data_type() }.clone())
        });
        Self { schema: schema(fields), ..self }
    }

    /// Whether any column is made of the events' values, which a reader can otherwise pass over.
    pub fn needs_values(&self) -> bool {
        let is_outside = |common: &Common| {
            matches!(common, Common::Time | Common::Cycles | Common::Stream | Common::Text("name" | "kind"))
        };
        !self.own.is_empty() || !self.common.iter().all(is_outside)
    }

    /// Common columns get their names first, then the payload, the context, and last the labels.
    fn new(common: Vec<Common>, own: Vec<Own>, has_wide_times: bool) -> Self {
        let mut namer = Namer::default();
        let mut fields = Vec::new();
        for column in &common {
            let (name, ty) = column.field(has_wide_times);
            fields.push((namer.name(name, ""), ty));
        }

        let mut order: Vec<_> = (0..own.len()).collect();
        order.sort_by_key(|&index| own[index].rank());
        let mut names = vec![String::new(); own.len()];
        // By part and member, the name of its first column. Members of one name may differ in type.
        let mut first_names = HashMap::default();
        for index in order {
            let Own { part, name, ty } = &own[index];
            names[index] = match (first_names.get(&(part, name)), ty) {
                (Some(first), None) => namer.name(&format!("{first}_label"), ""),
                (Some(_), Some(_)) => namer.name(name, ""),
                (None, _) => namer.name(name, &format!("{}_", part.name())),
            };
            first_names.entry((part, name)).or_insert_with(|| names[index].clone());
        }
        fields.extend(names.into_iter().zip(own.iter().map(|column| column.ty.clone().unwrap_or(DataType::Utf8))));

        let width = common.len() + own.iter().map(Own::width).sum::<usize>();
        let own = own.into_iter().zip(common.len()..).collect();
        Self { schema: schema(fields.into_iter()), common, own, width, has_thread: false }
    }
}

impl Common {
    fn of_key(key: &'static str) -> Self {
        match key {
            "ts" => Self::Time,
            "cycles" => Self::Cycles,
            "stream" => Self::Stream,
            "name" | "kind" | "host" => Self::Text(key),
            _ => Self::Number(key),
        }
    }

    /// Whether it has few distinct texts, and so is kept as codes.
    pub fn is_coded(self) -> bool {
        matches!(self, Self::Stream | Self::Text(_))
    }

    fn field(self, has_wide_times: bool) -> (&'static str, DataType) {
        match self {
            Self::Time => ("ts", time_type(has_wide_times)),
            Self::Cycles => ("cycles", DataType::UInt64),
            Self::Stream => ("stream", DataType::Utf8),
            Self::Text(key) => (key, DataType::Utf8),
            Self::Number(key) => (key, DataType::UInt64),
            Self::Json(part) => (part.name(), DataType::Utf8),
        }
    }
}

impl Own {
    /// The column for a member's value, unless the merged context leaves it out; and for its labels, if it has any.
    pub fn of(layout: &Layout, scope: Scope, member: &Member) -> [Option<Self>; 2] {
        let part = match scope {
            Scope::Payload => Part::Payload,
            _ if layout.is_in_context(scope, member) => Part::Context,
            _ => return [None, None],
        };
        let column = |ty| Self { part, name: member.name.clone(), ty };
        [Some(column(Some(member_type(&member.ty)))), is_labelled(&member.ty).then(|| column(None))]
    }

    fn rank(&self) -> u8 {
        match (&self.ty, self.part) {
            (Some(_), Part::Payload) => 0,
            (Some(_), Part::Context) => 1,
            (None, _) => 2,
        }
    }

    fn width(&self) -> usize {
        self.ty.as_ref().map_or(1, leaves)
    }
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Payload => "fields",
            Self::Context => "context",
        }
    }
}

fn leaves(ty: &DataType) -> usize {
    match ty {
        DataType::Struct(fields) => fields.iter().map(|field| leaves(field.data_type())).sum(),
        DataType::List(element) => leaves(element.data_type()),
        _ => 1,
    }
}
