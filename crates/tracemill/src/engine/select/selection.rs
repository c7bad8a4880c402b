//! A selection as the user words it.

/// A choice of events, for [`Trace::select`](crate::Trace::select). An event must meet every part of it.
///
/// For jobs that give spans it picks results and changes none: the spans whose beginning event is chosen, and those
/// that began earlier and reach into the time range.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub(super) begin: Option<String>,
    pub(super) end: Option<String>,
    pub(super) duration: Option<String>,
    pub(super) utc: bool,
    pub(super) events: Vec<String>,
    pub(super) excluded: Vec<String>,
    pub(super) filters: Vec<String>,
    pub(crate) limit: Option<u64>,
    pub(super) intersection: bool,
}

impl Selection {
    /// All events.
    pub fn new() -> Self {
        Self::default()
    }

    /// Events at or after this time: `SECONDS[.NANOS]` from the clock's origin, `hh:mm[:ss[.NANOS]]` on the trace's
    /// first day, `YYYY-MM-DD hh:mm[:ss[.NANOS]]`, or `+DURATION` from the first event.
    pub fn begin(self, time: impl Into<String>) -> Self {
        Self { begin: Some(time.into()), ..self }
    }

    /// Events at or before this time, written as for [`begin`](Self::begin).
    pub fn end(self, time: impl Into<String>) -> Self {
        Self { end: Some(time.into()), ..self }
    }

    /// Events up to this long, such as `51ms`, after the [`begin`](Self::begin), or else after the first event.
    pub fn duration(self, duration: impl Into<String>) -> Self {
        Self { duration: Some(duration.into()), ..self }
    }

    /// Reads times of day as UTC, not in the local time zone.
    pub fn utc(self, utc: bool) -> Self {
        Self { utc, ..self }
    }

    /// Events whose name matches this pattern, or any other that is given. `*` and `?` are wildcards.
    pub fn event(mut self, pattern: impl Into<String>) -> Self {
        self.events.push(pattern.into());
        self
    }

    /// Events whose name does not match this pattern.
    pub fn exclude(mut self, pattern: impl Into<String>) -> Self {
        self.excluded.push(pattern.into());
        self
    }

    /// Events for which this holds, such as `status >= 500 && procname == "worker*"`.
    pub fn filter(mut self, expression: impl Into<String>) -> Self {
        self.filters.push(expression.into());
        self
    }

    /// The first `count` events that meet the rest.
    pub fn limit(self, count: u64) -> Self {
        Self { limit: Some(count), ..self }
    }

    /// Of each trace, only the time during which all its streams were recording.
    pub fn stream_intersection(self, intersection: bool) -> Self {
        Self { intersection, ..self }
    }

    /// Whether it depends on where the streams end.
    pub(crate) fn needs_all(&self) -> bool {
        self.intersection
    }

    /// The options that give it on the command line, a word each.
    pub(crate) fn words(&self) -> Vec<String> {
        let mut words = Vec::new();
        words.extend(self.begin.iter().map(|time| format!("--begin={time}")));
        words.extend(self.end.iter().map(|time| format!("--end={time}")));
        words.extend(self.duration.iter().map(|duration| format!("--duration={duration}")));
        words.extend(self.events.iter().flat_map(|pattern| ["--event".into(), pattern.clone()]));
        words.extend(self.excluded.iter().flat_map(|pattern| ["--exclude".into(), pattern.clone()]));
        words.extend(self.filters.iter().flat_map(|filter| ["--where".into(), filter.clone()]));
        words.extend(self.limit.map(|count| format!("--limit={count}")));
        words.extend(self.intersection.then(|| "--stream-intersection".into()));
        words
    }

    /// Its names and filters as one filter.
    pub(crate) fn as_filter(&self) -> String {
        let name =
            |relation, pattern: &String| format!("name {relation} {}", serde_json::Value::from(pattern.as_str()));
        let names = self.events.iter().map(|pattern| name("==", pattern)).collect::<Vec<_>>().join(" || ");
        let excluded = self.excluded.iter().map(|pattern| name("!=", pattern)).collect::<Vec<_>>().join(" && ");
        let parts: Vec<_> =
            [&names, &excluded].into_iter().chain(&self.filters).filter(|part| !part.is_empty()).collect();
        match parts[..] {
            [only] => only.clone(),
            _ => parts.iter().map(|part| format!("({part})")).collect::<Vec<_>>().join(" && "),
        }
    }
}
