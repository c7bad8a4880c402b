//! Function calls: from `-finstrument-functions` through LTTng, and from perf's return probes.

use crate::analysis::kind::SpanKind::Call;
use crate::analysis::meaning::{Action, Class, Naming, Place, Producer, short_name};

pub struct Functions;

const RETURN: &str = "__return";

impl Producer for Functions {
    fn action(&self, class: &mut Class<'_>) -> Option<Action> {
        let name = class.name();
        if let Some(function) = name.strip_suffix(RETURN).filter(|function| class.declared.has(function)) {
            return Some(Action::half(false, Place::Thread, class.fixed(Call, function)));
        }
        if class.declared.has(&format!("{name}{RETURN}")) {
            return Some(Action::half(true, Place::Thread, class.fixed(Call, name)));
        }
        match short_name(name) {
            "func_entry" => Some(Action::half(true, Place::Thread, by_address(class)?)),
            "func_exit" => {
                // A program's own events of these names have no address, and pair like any others.
                let entry = class.declared.get(&name.replace("func_exit", "func_entry"))?;
                entry.field(&["addr"])?;
                let function = by_address(class).unwrap_or(Naming::Innermost(Call));
                Some(Action::half(false, Place::Thread, function))
            }
            _ => None,
        }
    }
}

fn by_address(class: &mut Class<'_>) -> Option<Naming> {
    Some(match class.by_field(Call, "", "addr")? {
        Naming::Field { prefix, field } if field.is_integer() => Naming::Function { prefix, field },
        other => other,
    })
}
