//! The analyses whose results a timeline shows.
//!
//! Every reading of an indexed trace runs just these, whatever it selects and whatever its output. So names, threads
//! and tracks get the same ids each time.

use tracemill_core::{Event, Result};

use crate::analysis::calls::Calls;
use crate::analysis::counters::Counters;
use crate::analysis::producers::has_tasks;
use crate::analysis::results::Results;
use crate::analysis::ros::Ros;
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::analysis::spans::Spans;
use crate::analysis::states::{Recorded, States};
use crate::analysis::step::{Analysis, Step};
use crate::analysis::tracks::{Track, TrackId};

/// The spans come last, since the others tell what they are about.
pub type Analyses = ((Numbering, Option<Further>), Spans);

/// What most traces of programs do without.
type Further = (Option<(Option<Calls>, States)>, (Option<Ros>, Option<Counters>));

/// Gives every thread its track and every class its name, which otherwise only a selected moment would.
pub struct Numbering;

pub fn analyses(study: &Study) -> Result<Analyses> {
    let mut states = None;
    if Recorded::new(study.setup()).has_switches {
        let states = states.insert(States::picked_ahead(study, |states| states)?);
        // A selection may have the event and not the thread that it wakes.
        states.shows_wakeups = !study.trace().criteria.is_by_class();
    }
    let ros = Ros::new(study.setup());
    let counters = Some(Counters::new(study)?).filter(|counters| !counters.is_empty());
    let has_further = states.is_some() || ros.is_some() || counters.is_some();
    let further = (states.map(|states| (Some(Calls::default()), states)), (ros, counters));
    Ok(((Numbering, has_further.then_some(further)), study.spans()))
}

/// The same for a replay that only gives items, none of which tells of a system call's file.
pub fn analyses_for_items(study: &Study) -> Result<Analyses> {
    let mut analyses = analyses(study)?;
    if let ((_, Some((Some((calls, _)), _))), _) = &mut analyses {
        *calls = None;
    }
    Ok(analyses)
}

/// Whether a trace can have arrows.
pub fn has_arrows(study: &Study) -> bool {
    let setup = study.setup();
    setup.source_ids().any(|source| setup.has_switches(source) || has_tasks(setup.declared(source)))
        || Ros::new(setup).is_some()
}

impl Analysis for Numbering {
    type Plan = ();

    fn plan(&mut self, scene: &mut Scene, event: Event<'_>) -> Option<()> {
        scene.tables.names.label(event.name());
        Some(())
    }

    #[inline(always)]
    fn event(&mut self, step: &mut Step<'_>, (): &(), _: Event<'_>, _: &mut impl Results) -> bool {
        let tracks = &mut step.scene.tables.tracks;
        if tracks.of_thread(step.thread) == TrackId::NONE {
            tracks.id(Track::Thread(step.thread));
        }
        false
    }

    fn save(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn restore(&mut self, _: &[u8], _: &mut Scene, _: &mut dyn Results) -> Result<()> {
        Ok(())
    }
}
