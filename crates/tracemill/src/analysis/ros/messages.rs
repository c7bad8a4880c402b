//! Follows a message from the thread that publishes it to the callback that gets it.
//!
//! Between processes, the middleware stamps a message with a time, which both sides record. Within one, it waits in a
//! slot of a ring buffer. Each step up to the stamp is in the publisher's thread, and each from the take on is in the
//! callback's.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{Event, EventClass, Locator, Nanos};

use super::graph::{Graph, Handle};
use crate::analysis::findings::Problem;
use crate::analysis::meaning::integer;
use crate::analysis::names::NameId;
use crate::analysis::results::Publication;
use crate::analysis::step::Step;
use crate::analysis::system::ThreadId;

/// A message is remembered until at least so many others have been published.
const REMEMBERED: usize = 1 << 19;

#[derive(Serialize, Deserialize)]
pub struct Messages {
    /// Whether publishers record the stamp. Where they do not, the stamp itself is the time of publication.
    has_stamps: bool,
    publishing: HashMap<ThreadId, Publishing>,
    recent: HashMap<Label, Whereabouts>,
    older: HashMap<Label, Whereabouts>,
    /// What each thread has taken for its next callback, with its topic if that is known.
    taken: HashMap<ThreadId, (Option<NameId>, Publication)>,
}

/// A step on a message's way.
pub enum Transit {
    /// rclcpp begins to publish.
    Begin,
    /// rcl goes on with it, or begins a publication of another client library.
    Publish {
        publisher: Locator,
        is_within_process: bool,
    },
    Stamp(Stamp),
    Take {
        subscription: Locator,
        stamp: Locator,
        success: Locator,
    },
    Enqueue(Slot),
    Dequeue(Slot),
}

pub struct Stamp {
    stamp: Locator,
    /// The middleware's.
    publisher: Option<Locator>,
}

pub struct Slot {
    buffer: Locator,
    index: Locator,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Publishing {
    time: Nanos,
    /// `None` while only rclcpp has begun.
    publisher: Option<Handle>,
}

/// What both sides know a message by.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Label {
    Stamp { topic: NameId, stamp: u64 },
    Slot { buffer: Handle, index: u64 },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Whereabouts {
    Published(Publication),
    /// It was taken at this time, though it has not been published.
    TakenEarly(Nanos),
}

impl Transit {
    pub fn of(class: &EventClass) -> Option<Self> {
        let field = |name: &str| integer(class, &[name]);
        let publish =
            |is_within_process| Some(Self::Publish { publisher: field("publisher_handle")?, is_within_process });
        let slot = || Some(Slot { buffer: field("buffer")?, index: field("index")? });
        match class.name.as_str() {
            "ros2:rclcpp_publish" => Some(Self::Begin),
            "ros2:rcl_publish" => publish(false),
            "ros2:rclcpp_intra_publish" => publish(true),
            "ros2:rmw_publish" | "dds:write" => {
                Some(Self::Stamp(Stamp { stamp: field("timestamp")?, publisher: field("rmw_publisher_handle") }))
            }
            "ros2:rmw_take" => Some(Self::Take {
                subscription: field("rmw_subscription_handle")?,
                stamp: field("source_timestamp")?,
                success: field("taken")?,
            }),
            "ros2:rclcpp_ring_buffer_enqueue" => slot().map(Self::Enqueue),
            "ros2:rclcpp_ring_buffer_dequeue" => slot().map(Self::Dequeue),
            _ => None,
        }
    }
}

impl Messages {
    pub fn new(has_stamps: bool) -> Self {
        Self {
            has_stamps,
            publishing: HashMap::default(),
            recent: HashMap::default(),
            older: HashMap::default(),
            taken: HashMap::default(),
        }
    }

    pub fn follow(&mut self, transit: &Transit, graph: &Graph, step: &mut Step<'_>, event: Event<'_>) {
        let Step { thread, time, .. } = *step;
        let process = step.scene.threads().get(thread).process;
        let handle = |field: &Locator| Handle { process, address: field.slot(event) };
        let slot = |slot: &Slot| Label::Slot { buffer: handle(&slot.buffer), index: slot.index.slot(event) };
        match transit {
            Transit::Begin => {
                self.publishing.insert(thread, Publishing { time, publisher: None });
            }
            Transit::Publish { publisher, is_within_process } => {
                let begun =
                    self.publishing.get(&thread).filter(|begun| begun.publisher.is_none() && !is_within_process);
                let time = begun.map_or(time, |begun| begun.time);
                self.publishing.insert(thread, Publishing { time, publisher: Some(handle(publisher)) });
            }
            Transit::Stamp(Stamp { stamp, publisher }) => {
                let begun = self.publishing.remove(&thread);
                let publishers =
                    publisher.as_ref().map(handle).into_iter().chain(begun.and_then(|begun| begun.publisher));
                let Some((publisher, topic)) = publishers.filter_map(|own| Some((own, graph.name(own)?))).next() else {
                    return;
                };
                let time = begun.map_or(time, |begun| begun.time);
                let publication = Publication { time, thread: Some(thread), node: graph.node(publisher) };
                let label = Label::Stamp { topic, stamp: stamp.slot(event) };
                if matches!(self.find(label), Some(Whereabouts::TakenEarly(taken)) if taken < time) {
                    step.scene.tables.findings.count(Problem::EarlyMessage, topic);
                }
                self.remember(label, Whereabouts::Published(publication));
            }
            Transit::Take { subscription, stamp, success } => {
                self.taken.remove(&thread);
                if let Some(topic) = graph.topic_taken(handle(subscription)).filter(|_| success.slot(event) != 0) {
                    let publication = self.take(topic, stamp.slot(event), step);
                    self.taken.extend(publication.map(|publication| (thread, (Some(topic), publication))));
                }
            }
            Transit::Enqueue(place) => match self.publishing.get(&thread) {
                Some(&Publishing { time, publisher: Some(publisher) }) => {
                    let publication = Publication { time, thread: Some(thread), node: graph.node(publisher) };
                    self.remember(slot(place), Whereabouts::Published(publication));
                }
                _ => {
                    self.forget(slot(place));
                }
            },
            Transit::Dequeue(place) => {
                self.taken.remove(&thread);
                if let Some(Whereabouts::Published(publication)) = self.forget(slot(place)) {
                    self.taken.insert(thread, (None, publication));
                }
            }
        }
    }

    /// The publication of the message with which a thread's callback begins.
    pub fn deliver(&mut self, thread: ThreadId, topic: Option<NameId>) -> Option<Publication> {
        let (taken_topic, publication) = self.taken.remove(&thread)?;
        (taken_topic.is_none() || taken_topic == topic).then_some(publication)
    }

    /// Across a gap, a thread's next step may be of another message.
    pub fn interrupt(&mut self) {
        self.publishing = HashMap::default();
        self.taken = HashMap::default();
    }

    fn take(&mut self, topic: NameId, stamp: u64, step: &mut Step<'_>) -> Option<Publication> {
        let label = Label::Stamp { topic, stamp };
        match self.find(label) {
            _ if stamp == 0 => None,
            Some(Whereabouts::Published(publication)) => Some(publication),
            _ if self.has_stamps => {
                self.remember(label, Whereabouts::TakenEarly(step.time));
                None
            }
            _ if Nanos::from(stamp) > step.time => {
                step.scene.tables.findings.count(Problem::EarlyMessage, topic);
                None
            }
            _ => Some(Publication { time: stamp.into(), thread: None, node: None }),
        }
    }

    fn find(&self, label: Label) -> Option<Whereabouts> {
        self.recent.get(&label).or_else(|| self.older.get(&label)).copied()
    }

    fn forget(&mut self, label: Label) -> Option<Whereabouts> {
        let older = self.older.remove(&label);
        self.recent.remove(&label).or(older)
    }

    fn remember(&mut self, label: Label, whereabouts: Whereabouts) {
        if self.recent.len() == REMEMBERED {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(label, whereabouts);
    }
}
