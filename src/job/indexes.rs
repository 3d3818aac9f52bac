//! The lists of completion indexes in a Job's status.

use std::ops::RangeInclusive;

/// A list such as `0,3-5`, which Kubernetes keeps in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Indexes(Vec<RangeInclusive<u32>>);

impl Indexes {
    pub fn contains(&self, index: u32) -> bool {
        let place = self.0.partition_point(|range| *range.end() < index);
        self.0.get(place).is_some_and(|range| range.contains(&index))
    }

    /// The bytes that the list takes in memory.
    pub fn size(&self) -> usize {
        self.0.capacity() * size_of::<RangeInclusive<u32>>()
    }
}

impl From<&str> for Indexes {
    /// A list from a record may have been shortened, so what is no range is passed over.
    fn from(list: &str) -> Self {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        Self(list.split(',').filter_map(range).collect())
    }
}
