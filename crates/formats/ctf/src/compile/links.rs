//! Ties each length and selector to the earlier field that it names, through a register of the decoder.

use foldhash::{HashMap, HashSet};
use tracemill_core::{Form, Type};

use crate::metadata::flaw::{Flaw, Parsed};
use crate::metadata::model::{Dialect, Field, Length, Location, Origin, Part, Register, Root, Shape, TraceClass};

/// A trace class with its links.
pub struct Linked {
    /// Never changed: links know fields by their address.
    class: TraceClass,
    links: Links,
}

/// How a sequence, variant or optional gets its length or selector.
pub struct Link {
    pub register: usize,
    pub signed: bool,
    /// The source's name, if it is a member of the same structure.
    pub sibling: Option<String>,
    /// For a variant, the selector's values for each option.
    pub choices: Vec<Vec<(i128, i128)>>,
}

type Address = usize;

#[derive(Default)]
struct Links {
    of_user: HashMap<Address, Link>,
    of_source: HashMap<Address, Vec<usize>>,
    of_sources: HashMap<Vec<Address>, usize>,
    /// Sources that a later root uses.
    far: HashSet<Address>,
    /// Registers given to sources that outlive an event, and to those within the current event class.
    counts: [usize; 2],
    registers: usize,
}

/// A structure that is being decoded.
struct Frame<'a> {
    parts: &'a [Part],
    current: usize,
    /// The variant's option that it is, which a TSDL path may name.
    option: Option<&'a str>,
}

struct Resolver<'a, 'l> {
    links: &'l mut Links,
    dialect: Dialect,
    roots: [Option<&'a Field>; 6],
    root: Root,
    frames: Vec<Frame<'a>>,
}

fn address(field: &Field) -> Address {
    std::ptr::from_ref(field).addr()
}

impl Linked {
    pub fn new(class: TraceClass) -> Parsed<Self> {
        let mut links = Links { registers: Register::COUNT, ..Links::default() };
        let dialect = class.dialect;
        let root = Root::PacketHeader;
        let mut resolver = Resolver { links: &mut links, dialect, roots: [None; 6], root, frames: Vec::new() };
        resolver.resolve_root(Root::PacketHeader, &class.packet_header)?;
        for stream in &class.streams {
            resolver.resolve_root(Root::PacketContext, &stream.packet_context)?;
            resolver.resolve_root(Root::EventHeader, &stream.event_header)?;
            resolver.resolve_root(Root::CommonContext, &stream.event_context)?;
            for event in stream.events.iter().filter(|event| event.unknown().is_none()) {
                resolver.links.counts[1] = 0;
                resolver.resolve_root(Root::SpecificContext, &event.context)?;
                resolver.resolve_root(Root::Payload, &event.payload)?;
            }
        }
        Ok(Self { class, links })
    }

    pub fn class(&self) -> &TraceClass {
        &self.class
    }

    /// How many registers the decoder needs for roles and links.
    pub fn registers(&self) -> usize {
        self.links.registers
    }

    /// The link of a field of this class that has a length or selector elsewhere.
    pub fn link(&self, user: &Field) -> &Link {
        &self.links.of_user[&address(user)]
    }

    /// The registers in which a field's value must be kept for links.
    pub fn saves(&self, source: &Field) -> &[usize] {
        self.links.of_source.get(&address(source)).map_or(&[], Vec::as_slice)
    }

    pub fn is_used_by_later_root(&self, source: &Field) -> bool {
        self.links.far.contains(&address(source))
    }
}

impl<'a> Resolver<'a, '_> {
    fn resolve_root(&mut self, root: Root, field: &'a Option<Field>) -> Parsed<()> {
        self.root = root;
        self.roots[root as usize] = field.as_ref();
        match field {
            Some(field) => self.resolve(field, None, false),
            None => Ok(()),
        }
    }

    fn resolve(&mut self, field: &'a Field, option: Option<&'a str>, is_member: bool) -> Parsed<()> {
        if let Shape::Text(Some(Length::Field(at)), _)
        | Shape::Blob(Length::Field(at))
        | Shape::Array(Length::Field(at), _)
        | Shape::Variant(at, _)
        | Shape::Optional(at, ..) = &field.shape
        {
            let refuse = |cause| Flaw::new(at.written.0, format_args!("the field `{}` {cause}", at.path.join(".")));
            let link = self.link(field, at, is_member).map_err(refuse)?;
            self.links.of_user.insert(address(field), link);
        }
        match &field.shape {
            Shape::Struct(parts) | Shape::Union(parts) => {
                for (current, part) in parts.iter().enumerate() {
                    self.frames.push(Frame { parts, current, option });
                    self.resolve(&part.field, None, true)?;
                    self.frames.pop();
                }
                Ok(())
            }
            Shape::Variant(_, parts) => {
                parts.iter().try_for_each(|part| self.resolve(&part.field, Some(&part.name), false))
            }
            _ => field.children().try_for_each(|inner| self.resolve(inner, None, false)),
        }
    }

    fn link(&mut self, user: &Field, at: &Location, is_member: bool) -> Result<Link, &'static str> {
        let (root, sources) = self.find(at).ok_or("is not declared before the field that needs it")?;
        let first = sources[0].int();
        let signed = first.is_some_and(|int| int.signed);
        let is_bool = |source: &&Field| source.scalar().is_some_and(|scalar| scalar.ty == Type::Bool);
        let is_int = |source: &&Field| source.int().is_some_and(|int| int.signed == signed);
        match &user.shape {
            Shape::Optional(_, ranges, _) if ranges.is_empty() => {
                sources
                    .iter()
                    .all(is_bool)
                    .then_some(())
                    .ok_or("must be a boolean, since the optional has no ranges")?;
            }
            _ if !sources.iter().all(is_int) => return Err("must be an integer of at most 64 bits"),
            Shape::Variant(..) | Shape::Optional(..) => {}
            _ if signed && self.dialect == Dialect::Ctf2 => return Err("must be unsigned, since it is a length"),
            _ => {}
        }
        let mut choices = Vec::new();
        if let Shape::Variant(_, options) = &user.shape {
            let labelled = |name: &str| {
                let Form::Enum(labels) = &first?.form else { return None };
                let label = labels.named(name).or_else(|| labels.named(self.dialect.display(name)))?;
                Some(&label.ranges)
            };
            let ranges = |option: &Part| {
                labelled(&option.name).filter(|_| option.ranges.is_empty()).unwrap_or(&option.ranges).clone()
            };
            choices = options.iter().map(ranges).collect();
            if choices.iter().all(Vec::is_empty) {
                return Err("must be an enumeration whose labels name the variant's options");
            }
        }
        let siblings = self.frames.last().filter(|_| is_member).map_or(&[][..], |frame| frame.parts);
        let sibling = siblings.iter().find(|part| std::ptr::eq(&part.field, sources[0]));
        let sibling = sibling.map(|part| self.dialect.display(&part.name).into());
        Ok(Link { register: self.register(root, &sources), signed, sibling, choices })
    }

    fn register(&mut self, root: Root, sources: &[&Field]) -> usize {
        let addresses: Vec<_> = sources.iter().map(|source| address(source)).collect();
        let links = &mut *self.links;
        if root != self.root {
            links.far.extend(&addresses);
        }
        *links.of_sources.entry(addresses.clone()).or_insert_with(|| {
            // The two series interleave, so that event classes can reuse one another's registers.
            let series = usize::from(matches!(root, Root::SpecificContext | Root::Payload));
            let register = Register::COUNT + 2 * links.counts[series] + series;
            links.counts[series] += 1;
            links.registers = links.registers.max(register + 1);
            for &source in addresses.iter() {
                links.of_source.entry(source).or_default().push(register);
            }
            register
        })
    }

    /// The fields that a location leads to: several if the way is through a variant.
    fn find(&self, at: &Location) -> Option<(Root, Vec<&'a Field>)> {
        let in_frame =
            |depth: usize| Some((self.root, self.in_frame(depth, &at.path))).filter(|found| !found.1.is_empty());
        let in_root = |root: Root| match self.roots[root as usize] {
            _ if root == self.root => in_frame(0),
            Some(field) if (root as usize) < self.root as usize => {
                Some((root, self.in_finished(field, &at.path))).filter(|found| !found.1.is_empty())
            }
            _ => None,
        };
        match at.origin {
            Origin::Root(root) => in_root(root),
            Origin::Up(steps) => in_frame(self.frames.len().checked_sub(steps + 1)?),
            Origin::Nearest => {
                let earlier = Root::ALL[..self.root as usize].iter().rev();
                (0..self.frames.len()).rev().find_map(in_frame).or_else(|| earlier.copied().find_map(in_root))
            }
        }
    }

    fn member(&self, parts: &'a [Part], name: &str) -> Option<usize> {
        let shown = |part: &Part| self.dialect.display(&part.name) == self.dialect.display(name);
        parts.iter().position(|part| part.name == name).or_else(|| parts.iter().position(shown))
    }

    fn in_frame(&self, depth: usize, path: &[String]) -> Vec<&'a Field> {
        let (Some(frame), Some((name, rest))) = (self.frames.get(depth), path.split_first()) else { return Vec::new() };
        match self.member(&frame.parts[..=frame.current], name) {
            Some(index) if index < frame.current => self.in_finished(&frame.parts[index].field, rest),
            Some(_) => self.in_frame(depth + 1, rest),
            None if frame.option == Some(name) => self.in_frame(depth, rest),
            None => Vec::new(),
        }
    }

    fn in_finished(&self, field: &'a Field, path: &[String]) -> Vec<&'a Field> {
        let named = path.first().and_then(|name| self.member(field.parts(), name));
        match (&field.shape, named) {
            (Shape::Variant(_, parts), Some(index)) if self.dialect == Dialect::Ctf1 => {
                self.in_finished(&parts[index].field, &path[1..])
            }
            (Shape::Variant(..) | Shape::Optional(..), _) => {
                let found = field.children().flat_map(|inner| self.in_finished(inner, path));
                // CTF2-PROP lets a path stand when only some choices suit it.
                found.filter(|source| self.dialect != Dialect::Prop || source.int().is_some()).collect()
            }
            _ if path.is_empty() => vec![field],
            (_, Some(index)) => self.in_finished(&field.parts()[index].field, &path[1..]),
            _ => Vec::new(),
        }
    }
}
