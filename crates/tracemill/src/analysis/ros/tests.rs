//! Callbacks by node, and messages by each of their ways.

use crate::analysis::scenario;
use crate::{AccountOptions, RosSummary, Trace};

/// A timer in process 1 publishes on `/scan`, to which process 2 subscribes. Both use the same addresses.
const PUBLISHER: &str = "
    1 0 ros2:rcl_node_init vpid=1 vtid=1 | node_handle=1 node_name=lidar namespace=/front
    1 0 ros2:rcl_publisher_init vpid=1 vtid=1 | publisher_handle=2 node_handle=1 rmw_publisher_handle=3 topic_name=/scan
    1 0 ros2:rcl_timer_init vpid=1 vtid=1 | timer_handle=4 period=100
    1 0 ros2:rclcpp_timer_callback_added vpid=1 vtid=1 | timer_handle=4 callback=5
    1 0 ros2:rclcpp_timer_link_node vpid=1 vtid=1 | timer_handle=4 node_handle=1
    1 0 ros2:rclcpp_callback_register vpid=1 vtid=1 | callback=5 symbol=Lidar::tick(int)\n";
const SUBSCRIBER: &str = "
    2 1 ros2:rcl_node_init vpid=2 vtid=2 | node_handle=1 node_name=map namespace=/
    2 1 ros2:rclcpp_subscription_callback_added vpid=2 vtid=2 | subscription=4 callback=5
    2 1 ros2:rcl_subscription_init vpid=2 vtid=2 | subscription_handle=2 node_handle=1 rmw_subscription_handle=3 topic_name=/scan
    2 1 ros2:rclcpp_subscription_init vpid=2 vtid=2 | subscription_handle=2 subscription=4\n";

fn publish(time: u64, stamp: Option<u64>) -> String {
    let stamp = stamp.map(|stamp| format!("timestamp={stamp}")).unwrap_or_default();
    format!(
        "{time} 0 ros2:callback_start vpid=1 vtid=1 | callback=5
        {} 0 ros2:rclcpp_publish vpid=1 vtid=1 | message=9
        {} 0 ros2:rcl_publish vpid=1 vtid=1 | publisher_handle=2
        {1} 0 ros2:rmw_publish vpid=1 vtid=1 | message=9 {stamp}
        {1} 0 ros2:callback_end vpid=1 vtid=1 | callback=5\n",
        time + 2,
        time + 4
    )
}

fn take(time: u64, stamp: u64) -> String {
    format!(
        "{time} 1 ros2:rmw_take vpid=2 vtid=2 | rmw_subscription_handle=3 source_timestamp={stamp} taken=1
        {} 1 ros2:callback_start vpid=2 vtid=2 | callback=5
        {} 1 ros2:callback_end vpid=2 vtid=2 | callback=5\n",
        time + 1,
        time + 8
    )
}

fn summary(script: &str) -> RosSummary {
    let folder = scenario::write(script);
    Trace::open(folder.path()).unwrap().ros().unwrap()
}

fn has_warning(summary: &RosSummary, words: &str) -> bool {
    summary.outcome.notes.iter().any(|note| note.reason.contains(words))
}

#[test]
fn a_message_is_known_by_its_stamp_whatever_the_order() {
    let publications = [publish(100, Some(71)), publish(203, Some(72)), publish(293, Some(73))].concat();
    let script = [PUBLISHER, &publications, SUBSCRIBER, &take(250, 71), &take(260, 72), &take(400, 99)].concat();
    let found = summary(&script);
    let [subscription, timer] = &found.callbacks[..] else { panic!("{found:?}") };
    assert_eq!(
        (subscription.node.as_deref(), subscription.topic.as_deref(), subscription.sum),
        (Some("/map"), Some("/scan"), 21)
    );
    assert_eq!((timer.node.as_deref(), &*timer.name, timer.period), (Some("/front/lidar"), "Lidar::tick", Some(100)));
    assert_eq!(timer.jitter.map(|jitter| (jitter.min, jitter.max, jitter.max_ts)), Some((3, 10, 293)));
    let topic = &found.topics[0];
    assert_eq!((topic.count, topic.unmatched, &*topic.publishers[0]), (2, 1, "/front/lidar"));
    assert_eq!(topic.latency.map(|latency| (latency.min, latency.max, latency.max_ts)), Some((56, 149, 102)));

    let folder = scenario::write(&script);
    let by_node = AccountOptions { group_by: Some("node".into()), ..Default::default() };
    let rows = Trace::open(folder.path()).unwrap().account(&by_node).unwrap().rows;
    assert_eq!(
        rows.iter().map(|row| (row.group.as_deref().unwrap(), row.sum)).collect::<Vec<_>>(),
        [("/map", 21), ("/front/lidar", 12)]
    );
}

#[test]
fn where_publishers_record_no_stamp_it_stands_for_the_time() {
    let found = summary(&[PUBLISHER, &publish(100, None), SUBSCRIBER, &take(150, 104)].concat());
    assert_eq!(found.topics[0].latency.unwrap().max, 47);
    assert!(has_warning(&found, "the time that each message carries"));
}

#[test]
fn a_message_that_arrives_before_it_leaves_shows_that_clocks_disagree() {
    let found = summary(
        &["@a hostname=a", PUBLISHER, &publish(100, Some(7)), "@b hostname=b", SUBSCRIBER, &take(50, 7)].concat(),
    );
    assert_eq!((found.topics[0].count, found.topics[0].unmatched), (0, 1));
    assert!(has_warning(&found, "the clocks of the hosts disagree: 1 message"));
}

#[test]
fn within_a_process_a_message_is_known_by_its_slot() {
    let steps = "3 1 ros2:rcl_publisher_init vpid=2 vtid=2 | publisher_handle=7 node_handle=1 topic_name=/scan
        10 1 ros2:rclcpp_intra_publish vpid=2 vtid=3 | publisher_handle=7
        11 1 ros2:rclcpp_ring_buffer_enqueue vpid=2 vtid=3 | buffer=8 index=0
        20 1 ros2:rclcpp_intra_publish vpid=2 vtid=3 | publisher_handle=7
        21 1 ros2:rclcpp_ring_buffer_enqueue vpid=2 vtid=3 | buffer=8 index=1
        30 1 ros2:rclcpp_ring_buffer_dequeue vpid=2 vtid=2 | buffer=8 index=0
        35 1 ros2:callback_start vpid=2 vtid=2 | callback=5
        36 1 ros2:callback_end vpid=2 vtid=2 | callback=5";
    assert_eq!(summary(&[SUBSCRIBER, steps].concat()).topics[0].latency.unwrap().max, 25);
}
