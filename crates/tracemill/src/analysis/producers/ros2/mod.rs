//! ROS 2's callbacks, which are named by the symbol that was registered for them.

use crate::analysis::kind::SpanKind::Callback;
use crate::analysis::meaning::{Action, Class, Place, Producer, short_name};

pub struct Ros2;

const TABLE: &str = "callback";

impl Producer for Ros2 {
    fn action(&self, class: &mut Class<'_>) -> Option<Action> {
        let opens = match class.name() {
            "ros2:callback_start" => true,
            "ros2:callback_end" => false,
            name if short_name(name) == "rclcpp_callback_register" => {
                let symbol = class.by_field(Callback, "", "symbol")?;
                return class.define(Callback, TABLE, "callback", symbol);
            }
            _ => return None,
        };
        Some(Action::half(opens, Place::Thread, class.by_lookup(Callback, TABLE, "callback")?))
    }
}
