//! The labels of an enumeration or a bit map, and the search for the ranges that hold a value.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Label {
    pub name: String,
    /// Inclusive.
    pub ranges: Vec<(i128, i128)>,
}

/// Labels in the order of their declaration. Clones share them, and the indexes that are built on first use.
#[derive(Debug, Clone)]
pub struct Labels(Arc<Indexed>);

#[derive(Debug)]
struct Indexed {
    labels: Box<[Label]>,
    by_value: OnceLock<RangeIndex>,
    /// The labels' places, in the order of their names.
    by_name: OnceLock<Box<[usize]>>,
}

/// Finds which of many owners have a range that holds a value, in logarithmic time for each range that does.
///
/// The ranges are sorted by their low ends and read as a balanced tree: the middle of any slice is its root.
#[derive(Debug)]
pub struct RangeIndex(Box<[Node]>);

#[derive(Debug)]
struct Node {
    low: i128,
    high: i128,
    /// The highest end of any range in the slice whose root this is.
    reach: i128,
    owner: usize,
}

impl Label {
    pub fn single(name: &str, value: i128) -> Self {
        Self { name: name.into(), ranges: vec![(value, value)] }
    }
}

impl Labels {
    /// The labels that cover any of `values`, in the order of their declaration.
    pub fn covering(&self, values: impl IntoIterator<Item = i128>) -> Vec<&Label> {
        let index = self.0.by_value.get_or_init(|| RangeIndex::new(self.iter().map(|label| &label.ranges[..])));
        let mut places = Vec::new();
        for value in values {
            visit(&index.0, value, &mut |place| places.push(place));
        }
        places.sort_unstable();
        places.dedup();
        places.into_iter().map(|place| &self[place]).collect()
    }

    pub fn named(&self, name: &str) -> Option<&Label> {
        let places = self.0.by_name.get_or_init(|| {
            let mut places: Box<[_]> = (0..self.len()).collect();
            places.sort_by_key(|&place| &self[place].name);
            places
        });
        let found = places.binary_search_by_key(&name, |&place| &self[place].name).ok()?;
        Some(&self[places[found]])
    }

    /// Whether the two are clones, which is quicker to tell than whether they are equal.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl From<Vec<Label>> for Labels {
    fn from(labels: Vec<Label>) -> Self {
        Self(Arc::new(Indexed { labels: labels.into(), by_value: OnceLock::new(), by_name: OnceLock::new() }))
    }
}

impl FromIterator<Label> for Labels {
    fn from_iter<I: IntoIterator<Item = Label>>(labels: I) -> Self {
        Vec::from_iter(labels).into()
    }
}

impl Deref for Labels {
    type Target = [Label];

    fn deref(&self) -> &[Label] {
        &self.0.labels
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        self.is(other) || self[..] == other[..]
    }
}

impl Eq for Labels {}

/// Thousands of classes may share one long enumeration, so the hash looks at little of it.
impl Hash for Labels {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.len().hash(state);
        self.first().map(|label| &label.name).hash(state);
    }
}

impl RangeIndex {
    /// Each item is one owner's inclusive ranges. Owners are known by their places.
    pub fn new<'a>(owners: impl Iterator<Item = &'a [(i128, i128)]>) -> Self {
        let mut nodes = Vec::new();
        for (owner, ranges) in owners.enumerate() {
            nodes.extend(ranges.iter().map(|&(low, high)| Node { low, high, reach: high, owner }));
        }
        nodes.sort_unstable_by_key(|node| node.low);
        set_reach(&mut nodes);
        Self(nodes.into())
    }

    /// The first owner with a range that holds `value`.
    pub fn first(&self, value: i128) -> Option<usize> {
        let mut first = None;
        visit(&self.0, value, &mut |owner| first = Some(first.map_or(owner, |first| owner.min(first))));
        first
    }
}

/// Gives each root its reach, and returns that of the whole slice.
fn set_reach(nodes: &mut [Node]) -> i128 {
    let (lower, rest) = nodes.split_at_mut(nodes.len() / 2);
    let Some((root, higher)) = rest.split_first_mut() else { return i128::MIN };
    root.reach = root.high.max(set_reach(lower)).max(set_reach(higher));
    root.reach
}

/// Calls `found` with the owner of each range that holds `value`.
fn visit(nodes: &[Node], value: i128, found: &mut impl FnMut(usize)) {
    let middle = nodes.len() / 2;
    let Some(root) = nodes.get(middle).filter(|root| value <= root.reach) else { return };
    visit(&nodes[..middle], value, found);
    if root.low <= value {
        if value <= root.high {
            found(root.owner);
        }
        visit(&nodes[middle + 1..], value, found);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_agrees_with_trying_every_label() {
        let label = |n: i128| {
            let low = n * 37 % 101 - 50;
            Label { name: format!("{}", n * 7 % 60), ranges: vec![(low, low + n % 9 * (n % 5)), (n, n)] }
        };
        let labels: Labels = (0..60).map(label).collect();
        let index = RangeIndex::new(labels.iter().map(|label| &label.ranges[..]));
        for value in -60..100 {
            let covers = |label: &Label| label.ranges.iter().any(|range| (range.0..=range.1).contains(&value));
            assert_eq!(labels.covering([value]), labels.iter().filter(|label| covers(label)).collect::<Vec<_>>());
            assert_eq!(index.first(value), labels.iter().position(covers));
        }
        assert_eq!(labels.named("14"), Some(&label(2)));
        assert_eq!(labels.named("60"), None);
    }

    /// Trying every label for every value would take ten billion steps.
    #[test]
    fn each_of_many_labels_is_found() {
        let labels: Labels = (0..100_000).map(|value| Label::single("", value)).collect();
        for (value, label) in (0..).zip(labels.iter()) {
            assert_eq!(labels.covering([value]), [label]);
        }
    }
}
