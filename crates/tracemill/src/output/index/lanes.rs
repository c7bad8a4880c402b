//! Something for each lane of each row.

use serde::{Deserialize, Serialize};

use super::item::{Lane, RowId};
use crate::analysis::dense::grown;

#[derive(Serialize, Deserialize)]
pub struct PerLane<T>(Vec<Vec<T>>);

impl<T> Default for PerLane<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Default> PerLane<T> {
    /// It is the default, if the lane is new.
    #[inline(always)]
    pub fn entry(&mut self, row: RowId, lane: Lane) -> &mut T {
        grown(grown(&mut self.0, row.index()), lane.index())
    }

    #[inline(always)]
    pub fn get(&self, row: RowId, lane: Lane) -> Option<&T> {
        self.0.get(row.index())?.get(lane.index())
    }

    /// This and the following also give the defaults of lanes that come before a used one.
    pub fn of_row(&self, row: RowId) -> impl Iterator<Item = (Lane, &T)> {
        self.0.get(row.index()).into_iter().flatten().enumerate().map(|(index, own)| (Lane::from_index(index), own))
    }

    pub fn rows(&self) -> impl Iterator<Item = RowId> {
        (0..).zip(&self.0).filter(|(_, lanes)| !lanes.is_empty()).map(|(row, _)| RowId(row))
    }

    pub fn clear_row(&mut self, row: RowId) {
        *grown(&mut self.0, row.index()) = Vec::new();
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flatten()
    }
}
