//! ovni's tasks, marks and thread states as plain halves and definitions.
//!
//! That is for a copy, in which each event stays one event. All other jobs replay the events: see `analysis::ovni`.

use std::sync::Arc;

use crate::analysis::kind::SpanKind::{Mark, State, Task};
use crate::analysis::meaning::{Action, Class, Naming, Place, Producer, integer};
use crate::analysis::ovni::is_ovni_class;
use crate::analysis::ovni::marks::Marks;

pub struct Ovni;

impl Producer for Ovni {
    fn action(&self, class: &mut Class<'_>) -> Option<Action> {
        if !is_ovni_class(class.class) {
            return None;
        }
        task(class).or_else(|| mark(class)).or_else(|| state(class))
    }

    fn is_authority(&self) -> bool {
        true
    }
}

fn task(class: &mut Class<'_>) -> Option<Action> {
    let code = class.name();
    let (types, tasks) = match code.as_bytes().first()? {
        b'6' => ("Nanos6 type", "Nanos6 task"),
        b'V' => ("nOS-V type", "nOS-V task"),
        _ => ("OpenMP type", "OpenMP task"),
    };
    let name = match code {
        "6Yc" | "VYc" | "POc" => {
            let label = class.by_field(Task, "", "label")?;
            return class.define(Task, types, "typeid", label);
        }
        "6Tc" | "VTc" | "VTC" | "PPc" => {
            let of_type = class.by_lookup(Task, types, "typeid")?;
            return class.define(Task, tasks, "taskid", of_type);
        }
        "6Tx" | "VTx" | "PPx" | "6Te" | "VTe" | "PPe" => class.by_lookup(Task, tasks, "taskid")?,
        "6Tp" | "VTp" | "6Tr" | "VTr" => class.fixed(Task, "task paused"),
        "PQx" | "PQe" => class.by_lookup(Task, types, "typeid")?,
        _ => return None,
    };
    Some(Action::half(code.ends_with(['x', 'p']), Place::Thread, name))
}

fn mark(class: &mut Class<'_>) -> Option<Action> {
    let operation = class.name().strip_prefix("OM").filter(|operation| matches!(*operation, "[" | "]" | "="))?;
    let fields = [integer(class.class, &["type"])?, integer(class.class, &["value"])?];
    let mut marks = Marks::default();
    marks.add(&class.class.trace);
    let text = Arc::new(move |[mark, value]: [i64; 2]| marks.name(mark, value));
    let name = Naming::Computed { id: class.names.id(Mark, "mark"), fields, text };
    let place = class.aside("marks", integer(class.class, &["type"]));
    Some(match operation {
        "=" => Action::Replace { place, name: Some(name) },
        _ => Action::half(operation == "[", place, name),
    })
}

fn state(class: &mut Class<'_>) -> Option<Action> {
    let state = match class.name() {
        code @ ("KCO" | "KCI") => {
            return Some(Action::half(code == "KCO", class.aside("kernel", None), class.fixed(State, "off CPU")));
        }
        "OHx" | "OHr" => Some("thread running"),
        "OHp" => Some("thread paused"),
        "OHc" => Some("thread cooling"),
        "OHw" => Some("thread warming"),
        "OHe" => None,
        _ => return None,
    };
    Some(Action::Replace { place: class.aside("state", None), name: state.map(|state| class.fixed(State, state)) })
}
