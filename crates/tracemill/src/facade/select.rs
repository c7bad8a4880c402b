//! Narrowing a trace, and naming a field of it.

use tracemill_core::{Error, Result};

use crate::analysis::gate::gated;
use crate::engine::field::{Field, FieldPath};
use crate::engine::select::names::{self, Wanted};
use crate::engine::select::{Selection, resolve};
use crate::engine::trace::Trace;

impl Trace {
    /// The same traces with only the selected events; any earlier selection is replaced.
    pub fn select(&self, selection: &Selection) -> Result<Self> {
        let mut criteria = resolve(selection, self)?;
        let events = criteria.patterns.iter().chain(&criteria.excluded).map(Wanted::Event);
        let wanted: Vec<_> = events.chain(criteria.fields().into_iter().map(Wanted::Field)).collect();
        let notes = names::check(self, &wanted)?;
        criteria.notes.extend(notes);
        let selected = self.with_criteria(criteria);
        if selected.criteria.asks_about_threads() { gated(&selected, false) } else { Ok(selected) }
    }

    /// A handle on a key or field, named as in a [filter](Selection::filter). It is quicker than
    /// [`Event::field`](crate::Event::field), and a name that no event has is an error.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
    /// let trace = tracemill::Trace::open("examples/shop")?;
    /// let mut cents = trace.field("fields.cents")?;
    /// let mut events = trace.events();
    /// let mut total = 0;
    /// while let Some(event) = events.next()? {
    ///     total += cents.get(event).and_then(|cents| cents.as_u64()).unwrap_or(0);
    /// }
    /// assert!(total > 0 && trace.field("cent").is_err());
    /// # Ok::<(), tracemill::Error>(())
    /// ```
    pub fn field(&self, name: &str) -> Result<Field> {
        let path = FieldPath::new(name);
        if path.is_of_thread() {
            let error = Error::usage(format_args!("an event alone does not tell `{name}`"));
            return Err(
                error.advise("A selection can use it, and spans have it. A field of this name is `fields.NAME`.")
            );
        }
        names::check(self, &[Wanted::Field(&path)])?;
        Ok(Field::new(path, self.opened.catalog.clone()))
    }
}
