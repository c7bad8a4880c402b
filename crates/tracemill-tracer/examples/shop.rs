//! A small shop with one slow step. It records `examples/shop`, which `docs/guide.md` investigates.
//!
//! usage: cargo run --release --example shop FOLDER [ORDERS]

use std::collections::HashMap;

use tracemill_tracer::{Class, Config, FieldType, Value, event, span};

span!(fn price(item: u32); fn search_catalog(item: u32); fn add_tax(cents: u64));
event!(fn cache_miss(item: u32));

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::args().nth(1).ok_or("usage: shop FOLDER [ORDERS]")?;
    let orders: u64 = std::env::args().nth(2).map_or(Ok(24), |orders| orders.parse())?;
    let catalog: Vec<_> = (0..40_000u32).map(|item| (format!("item-{item}"), u64::from(item % 97) * 10 + 99)).collect();

    let session = Config::folder(folder).start()?;
    let begin = Class::event("shop:order_begin", &[("order", FieldType::U32), ("till", FieldType::Str)]);
    let end = Class::event("shop:order_end", &[("order", FieldType::U32), ("cents", FieldType::U64)]);
    std::thread::scope(|scope| {
        for (first, till) in [(0, "north"), (1, "south")] {
            let mut cache: HashMap<_, _> = (0..).zip(catalog.iter().map(|(_, cents)| *cents)).take(30_000).collect();
            let catalog = &catalog;
            scope.spawn(move || {
                for order in (first..orders).step_by(2) {
                    begin.record(&[Value::Unsigned(order), Value::Str(till)]);
                    let items = (0..2).map(|line| ((order * 7919 + line * 104_729) % 36_000) as u32);
                    let cents = items.map(|item| look_up(item, &mut cache, catalog)).sum();
                    end.record(&[Value::Unsigned(order), Value::Unsigned(with_tax(cents))]);
                }
            });
        }
    });
    session.finish().failure.map_or(Ok(()), |failure| Err(failure.into()))
}

fn look_up(item: u32, cache: &mut HashMap<u32, u64>, catalog: &[(String, u64)]) -> u64 {
    let _span = price(item);
    *cache.entry(item).or_insert_with(|| {
        cache_miss(item);
        let (_span, wanted) = (search_catalog(item), format!("item-{item}"));
        catalog.iter().find(|(name, _)| *name == wanted).map_or(0, |(_, cents)| *cents)
    })
}

fn with_tax(cents: u64) -> u64 {
    let _span = add_tax(cents);
    cents * 120 / 100
}
