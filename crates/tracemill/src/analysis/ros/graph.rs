//! The nodes of each process, with their publishers, subscriptions, services and timers.
//!
//! Each layer of ROS 2 has a handle of its own for one thing, and an event of initialisation links two of them. Those
//! events come in any order, so links are followed only when they are used.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{Event, EventClass, Locator};

use crate::analysis::meaning::{integer, payload};
use crate::analysis::names::{NameId, Names};
use crate::analysis::subjects::Callback;
use crate::analysis::system::ProcessId;

/// Further links are not kept, so their callbacks have no node.
const MAX_LINKS: usize = 1 << 21;

#[derive(Default, Serialize, Deserialize)]
pub struct Graph(HashMap<(Link, Handle), u64>);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Handle {
    pub process: ProcessId,
    pub address: u64,
}

/// What a handle leads to: another one, a name or a number.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Link {
    /// From a node, publisher, subscription or service to its [`NameId`].
    Name,
    /// From a publisher, subscription, service or timer.
    Node,
    Period,
    /// From a callback to rclcpp's subscription, to a service or to a timer.
    Subscription,
    Service,
    Timer,
    /// From rclcpp's subscription to rcl's.
    FromRclcpp,
    /// From the middleware's subscription to rcl's.
    FromMiddleware,
}

/// The links that the events of a class make.
pub struct Definition(Vec<LinkFields>);

struct LinkFields {
    link: Link,
    from: Locator,
    to: Locator,
    /// Of a node.
    namespace: Option<Locator>,
}

impl Definition {
    pub fn of(class: &EventClass) -> Option<Self> {
        use Link::*;
        let links: &[_] = match class.name.strip_prefix("ros2:")? {
            "rcl_node_init" => &[(Name, "node_handle", "node_name")],
            "rcl_publisher_init" => &[
                (Name, "publisher_handle", "topic_name"),
                (Node, "publisher_handle", "node_handle"),
                // rcl's handle may be a local variable's address, which later events do not have.
                (Name, "rmw_publisher_handle", "topic_name"),
                (Node, "rmw_publisher_handle", "node_handle"),
            ],
            "rcl_subscription_init" => &[
                (Name, "subscription_handle", "topic_name"),
                (Node, "subscription_handle", "node_handle"),
                (FromMiddleware, "rmw_subscription_handle", "subscription_handle"),
            ],
            "rclcpp_subscription_init" => &[(FromRclcpp, "subscription", "subscription_handle")],
            "rclcpp_subscription_callback_added" => &[(Subscription, "callback", "subscription")],
            "rcl_service_init" => &[(Name, "service_handle", "service_name"), (Node, "service_handle", "node_handle")],
            "rclcpp_service_callback_added" => &[(Service, "callback", "service_handle")],
            "rcl_timer_init" => &[(Period, "timer_handle", "period")],
            "rclcpp_timer_callback_added" => &[(Timer, "callback", "timer_handle")],
            "rclcpp_timer_link_node" => &[(Node, "timer_handle", "node_handle")],
            _ => return None,
        };
        let fields = |&(link, from, to): &(Link, &str, &str)| {
            let to = if link == Name { payload(class, to) } else { integer(class, &[to]) };
            Some(LinkFields { link, from: integer(class, &[from])?, to: to?, namespace: payload(class, "namespace") })
        };
        Some(Self(links.iter().filter_map(fields).collect()))
    }
}

impl Graph {
    pub fn define(&mut self, definition: &Definition, process: ProcessId, event: Event<'_>, names: &mut Names) {
        for LinkFields { link, from, to, namespace } in &definition.0 {
            let target = match (link, namespace) {
                (Link::Name, Some(namespace)) => {
                    let namespace = namespace.value(event).to_string();
                    names.label(&format!("{}/{}", namespace.trim_end_matches('/'), to.value(event))).0.into()
                }
                (Link::Name, None) => names.label(&to.value(event).to_string()).0.into(),
                _ => to.slot(event),
            };
            let from = Handle { process, address: from.slot(event) };
            // A callback's address may have been another's.
            let owners = [Link::Subscription, Link::Service, Link::Timer];
            for owner in owners.into_iter().filter(|_| owners.contains(link)) {
                self.0.remove(&(owner, from));
            }
            if self.0.len() < MAX_LINKS {
                self.0.insert((*link, from), target);
            }
        }
    }

    pub fn callback(&self, handle: Handle) -> Callback {
        let subscription = self.follow(Link::Subscription, handle).and_then(|own| self.follow(Link::FromRclcpp, own));
        let service = self.follow(Link::Service, handle);
        let timer = self.follow(Link::Timer, handle);
        Callback {
            handle: handle.address,
            node: subscription.or(service).or(timer).and_then(|owner| self.node(owner)),
            topic: subscription.and_then(|subscription| self.name(subscription)),
            service: service.and_then(|service| self.name(service)),
            period: timer.and_then(|timer| self.0.get(&(Link::Period, timer)).copied()),
        }
    }

    /// The topic of the middleware's subscription.
    pub fn topic_taken(&self, handle: Handle) -> Option<NameId> {
        self.name(self.follow(Link::FromMiddleware, handle)?)
    }

    pub fn name(&self, handle: Handle) -> Option<NameId> {
        self.0.get(&(Link::Name, handle)).map(|&name| NameId(name as u32))
    }

    pub fn node(&self, handle: Handle) -> Option<NameId> {
        self.name(self.follow(Link::Node, handle)?)
    }

    fn follow(&self, link: Link, from: Handle) -> Option<Handle> {
        self.0.get(&(link, from)).map(|&address| Handle { address, ..from })
    }
}
