//! Where the time went. One [`Builder`](builder::Builder) pairs the events of any format into spans, by the rules in
//! `conventions`; `account`, `stacks`, `export` and `report` each watch it.

pub(crate) mod builder;
pub mod conventions;
pub mod rules;
pub(crate) mod tracks;

use tracemill_core::text::counted;
use tracemill_core::{Error, Note, Result};

use self::builder::{Builder, Tally, Watcher};
use self::conventions::Conventions;
use crate::engine::scan::{Job, Needs};
use crate::{Events, Outcome, Trace};

/// How events pair into spans, beyond what their format says.
#[derive(Debug, Clone, Default)]
pub struct SpanOptions {
    pairs: Vec<Pair>,
}

#[derive(Debug, Clone)]
struct Pair {
    begin: String,
    end: String,
    key: Option<String>,
}

impl SpanOptions {
    /// The usual conventions: system calls, interrupts, `*_begin` and `*_end`, and so on.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pairs the events that `BEGIN,END[,KEY]` names, in place of the conventions: within a thread, or with a key
    /// field, those with the same value on any thread.
    pub fn pair(mut self, rule: &str) -> Result<Self> {
        match rule.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            [begin, end, ref key @ ..] if key.len() <= 1 && !begin.is_empty() && !end.is_empty() => {
                self.pairs.push(Pair { begin: begin.into(), end: end.into(), key: key.first().map(|&key| key.into()) });
                Ok(self)
            }
            _ => Err(Error::usage(format_args!("`{rule}` is no rule for spans; write BEGIN,END or BEGIN,END,KEY"))),
        }
    }
}

impl Trace {
    /// Builds the spans. With `in_parallel`, threads that owe each other nothing may each have a builder of their own.
    pub(crate) fn spans<W: Watcher + Send>(
        &self,
        options: &SpanOptions,
        in_parallel: bool,
        watcher: impl Fn() -> W + Sync,
    ) -> Result<(Vec<Builder<W>>, Tally, Outcome)> {
        let conventions = self.conventions(options)?;
        let (job, start) = (Job::new(self, Needs::ORDERED), || Builder::new(conventions.clone(), watcher()));
        let apart = self.opened.sources.iter().all(|source| source.info.stream_per_thread)
            && options.pairs.iter().all(|pair| pair.key.is_none());
        let (mut builders, mut outcome) = if in_parallel && apart {
            job.fold(start, |builder, batch, records| {
                records.iter().for_each(
                    #[inline(always)]
                    |record| builder.event(batch.event(record)),
                );
                Ok(())
            })?
        } else {
            let (mut builder, mut events) = (start(), Events::new(job));
            while let Some(event) = events.next()? {
                builder.event(event);
            }
            (vec![builder], events.outcome().clone())
        };
        let tally = builders.iter_mut().map(Builder::finish).fold(Tally::default(), Tally::plus);
        let has_gaps = outcome.is_damaged() || outcome.lost_events > 0 || outcome.lost_packets > 0;
        let gaps = (has_gaps && tally.paired > 0).then(|| {
            Note::warning(
                "".as_ref(),
                "events are missing, so a span across a gap may join two halves that do not belong together",
            )
        });
        let none = (tally.spans == 0).then(|| self.no_spans());
        tally.note().into_iter().chain(gaps).chain(none).try_for_each(|note| outcome.record(&note, self.options()))?;
        Ok((builders, tally, outcome))
    }

    pub(crate) fn conventions(&self, options: &SpanOptions) -> Result<std::sync::Arc<Conventions>> {
        for pair in &options.pairs {
            let filter = pair.key.as_ref().map(|key| format!("`{}`", key.replace('.', "`.`")));
            let named = crate::Selection::new().event(&pair.begin).event(&pair.end);
            self.select(&filter.into_iter().fold(named, crate::Selection::filter))?;
        }
        Ok(Conventions::new(options, &self.material()))
    }

    fn no_spans(&self) -> Note {
        let mut names: Vec<_> = self.opened.catalog.iter().map(|class| (class.name.as_str(), class)).collect();
        names.sort_by_key(|(name, _)| *name);
        let fields = |class: &tracemill_core::EventClass| class.layout.members(tracemill_core::Scope::Payload).to_vec();
        let shared = |pair: &[(&str, &tracemill_core::EventClass)]| {
            fields(pair[0].1).into_iter().find(|member| fields(pair[1].1).contains(member))
        };
        let example = match (names.windows(2).find_map(|pair| Some((pair, shared(pair)?))), &names[..]) {
            (Some((pair, key)), _) => format!(
                "--span '{0},{1}' within a thread, or --span '{0},{1},{2}' across threads",
                pair[0].0, pair[1].0, key.name
            ),
            (None, [first, .., last]) | (None, [first @ last]) => format!("--span '{},{}'", first.0, last.0),
            (None, []) => "--span 'BEGIN,END'".into(),
        };
        Note::warning("".as_ref(), "the trace has no spans")
            .advise(format_args!("Say which events begin and end one, such as {example}."))
    }
}

impl Tally {
    pub fn note(&self) -> Option<Note> {
        let halves = format!(
            "{} with no end and {} with no begin",
            counted(self.unended, "begin"),
            counted(self.unbegun, "end")
        );
        (self.unended + self.unbegun > 0)
            .then(|| Note::warning("".as_ref(), format_args!("unmatched, and counted in no span: {halves}")))
    }
}
