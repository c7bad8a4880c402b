//! In TSDL, a field's name gives it its role.

use tracemill_core::{Clock, EnvValue};

use crate::metadata::flaw::{Flaw, Parsed};
use crate::metadata::ledger::Ledger;
use crate::metadata::model::{Dialect, Field, Length, Part, Register, Role, Shape, TraceClass};

const HEADER: [(&str, Register); 3] =
    [("magic", Register::Magic), ("stream_id", Register::StreamClassId), ("stream_instance_id", Register::StreamId)];
const CONTEXT: [(&str, Register); 4] = [
    ("packet_size", Register::TotalSize),
    ("content_size", Register::ContentSize),
    ("events_discarded", Register::Discarded),
    ("packet_seq_num", Register::Sequence),
];

pub fn assign(class: &mut TraceClass, ledger: &mut Ledger) -> Parsed<()> {
    let dialect = class.dialect;
    let mut by_name = |root: &mut Option<Field>, roles: &[(&str, Register)]| {
        for Part { name, field, .. } in root.iter_mut().flat_map(Field::parts_mut).filter(|_| dialect == Dialect::Ctf1)
        {
            let name = dialect.display(name);
            match roles.iter().find(|(known, _)| *known == name) {
                Some((_, register)) if field.int().is_some() => field.roles.push(Role::Register(*register)),
                Some(_) => {
                    ledger.quirk(0, format_args!("`{name}` should be an integer; it is read as an ordinary field"))
                }
                None if name == "uuid" && roles == HEADER && is_uuid(field) => {
                    field.roles.push(Role::Register(Register::Uuid))
                }
                None => {}
            }
        }
    };
    by_name(&mut class.packet_header, &HEADER);
    for stream in &mut class.streams {
        by_name(&mut stream.packet_context, &CONTEXT);
    }

    // LTTng's clocks always count from the Unix epoch, though old versions do not say so.
    let is_lttng = |(key, value): &(String, EnvValue)| key == "tracer_name" && value.to_string().starts_with("lttng");
    let lttng = class.env.iter().any(is_lttng);
    for clock in &mut class.clocks {
        clock.unix_epoch |= lttng;
    }

    for index in 0..class.streams.len() {
        let stream = &mut class.streams[index];
        let implicit = stream.clock_names().into_iter().next().or_else(|| class.clocks.first().map(|c| c.name.clone()));
        let implicit = implicit.unwrap_or_else(|| super::early::CLOCK.into());
        if let Some(header) = &mut stream.event_header {
            event_header(header, dialect, &implicit);
        }
        for part in stream.packet_context.iter_mut().flat_map(Field::parts_mut) {
            packet_time(part, dialect, &implicit);
        }
        let names = stream.clock_names();
        stream.clock = names.first().cloned();
        for name in names.iter().filter(|name| class.clock(name).is_none()).collect::<Vec<_>>() {
            if name != super::early::CLOCK {
                return Err(Flaw::new(0, format_args!("a field maps to the clock `{name}`, which is not declared")));
            }
            class.clocks.push(Clock::nanoseconds(name));
        }
    }
    Ok(())
}

fn is_uuid(field: &Field) -> bool {
    matches!(&field.shape, Shape::Array(Length::Fixed(16), byte) if byte.int().is_some_and(|int| int.bits == 8))
}

fn clock_of(field: &Field) -> Option<String> {
    field.roles.iter().find_map(|role| if let Role::Clock(name) = role { Some(name.clone()) } else { None })
}

fn event_header(header: &mut Field, dialect: Dialect, clock: &str) {
    for Part { name, field, .. } in header.parts_mut() {
        match dialect.display(name) {
            _ if field.int().is_none() => event_header(field, dialect, clock),
            "id" => field.roles.push(Role::Register(Register::EventId)),
            "timestamp" if clock_of(field).is_none() => field.roles.push(Role::Clock(clock.into())),
            _ => {}
        }
    }
}

fn packet_time(Part { name, field, .. }: &mut Part, dialect: Dialect, implicit: &str) {
    let role = match dialect.display(name) {
        "timestamp_begin" if field.int().is_some() => Role::Clock,
        "timestamp_end" if field.int().is_some() => Role::ClockEnd,
        _ => return,
    };
    field.roles = vec![role(clock_of(field).unwrap_or_else(|| implicit.into()))];
}
