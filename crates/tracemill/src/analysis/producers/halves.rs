//! Events that their format itself calls a begin, an end or a whole span: XRay's, Heph's, ovni's and our tracer's.

use tracemill_core::{Kind, Source, Type};

use crate::analysis::kind::SpanKind;
use crate::analysis::meaning::{Action, Class, Declared, Naming, Numbering, Place, Producer, integer, payload};

pub struct Halves;

impl Producer for Halves {
    fn action(&self, about: &mut Class<'_>) -> Option<Action> {
        let class = about.class;
        // This member makes an event a function's entry or exit, in an XRay log and in any copy of one.
        let kind = if integer(class, &["function_id"]).is_some() { SpanKind::Call } else { SpanKind::Region };
        if let Some(name) = class.span_name() {
            let name = about.names.id(kind, name);
            if let Some(source) = class.source.as_ref().and_then(|look_up| look_up.0()) {
                about.names.set_source(name, &source);
            }
            return Some(Action::half(class.kind == Kind::Begin, Place::Thread, Naming::Fixed(name)));
        }
        let duration = class.layout.keys.dur.clone().filter(|_| class.kind == Kind::Span)?;
        let text = |name| payload(class, name).filter(|field| matches!(field.ty, Type::Text { .. }));
        let name = about.names.id(kind, &class.name);
        let half_name = text("span").and_then(|_| about.by_field(kind, "", "span")).unwrap_or(Naming::Fixed(name));
        Some(Action::Whole { name, duration, half: text("kind"), half_name })
    }

    fn is_authority(&self) -> bool {
        true
    }

    fn numbering(&self, source: &Source, _: &Declared) -> Option<Numbering> {
        source.info.has_private_ids.then_some(Numbering::Private)
    }
}
