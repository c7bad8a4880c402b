//! A row group: some rows of a table, as a chunk for each leaf of its schema.

use tracemill_core::Result;

use super::chunk::{Chunk, FinishedChunk, Workspace};
use crate::output::tables::column::{Column, Form, Rows};

#[derive(Default)]
pub struct RowGroup {
    /// In the schema's order. There are none until the first page.
    chunks: Vec<Chunk>,
    pub rows: usize,
    /// About how much memory it takes.
    pub bytes: usize,
}

pub struct FinishedGroup {
    pub chunks: Vec<FinishedChunk>,
    pub rows: usize,
}

impl RowGroup {
    /// Adds a page to each chunk, and clears the rows.
    pub fn add_page(&mut self, rows: &mut Rows, workspace: &mut Workspace) -> Result<()> {
        if rows.count == 0 {
            return Ok(());
        }
        rows.complete()?;
        let mut next_chunk = 0;
        let mut path = Vec::new();
        for column in &rows.columns {
            each_leaf(column, &mut path, &mut |path| {
                if next_chunk == self.chunks.len() {
                    self.chunks.push(Chunk::new(&path[path.len() - 1].ty));
                }
                next_chunk += 1;
                self.chunks[next_chunk - 1].add_page(path, workspace)
            })?;
        }
        self.rows += rows.count;
        self.bytes = self.chunks.iter().map(Chunk::bytes).sum();
        rows.clear();
        Ok(())
    }

    pub fn finish(self, workspace: &mut Workspace) -> Result<FinishedGroup> {
        let chunks = self.chunks.into_iter().map(|chunk| chunk.finish(workspace)).collect::<Result<_>>()?;
        Ok(FinishedGroup { chunks, rows: self.rows })
    }
}

/// Calls `each` with the columns from a table's own down to each leaf.
fn each_leaf<'a>(
    column: &'a Column,
    path: &mut Vec<&'a Column>,
    each: &mut impl FnMut(&[&Column]) -> Result<()>,
) -> Result<()> {
    path.push(column);
    match column.form {
        Form::List | Form::Structure => column.children.iter().try_for_each(|child| each_leaf(child, path, each))?,
        _ => each(path)?,
    }
    path.pop();
    Ok(())
}
