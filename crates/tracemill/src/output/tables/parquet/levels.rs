//! The levels by which Parquet tells where a leaf's values stand among nulls and lists.
//!
//! There is an entry for each value of the leaf, and for each null or empty list above it. Its definition level counts
//! the optional and repeated fields that are present on the way down. Its repetition level is the depth of the list in
//! which it starts a further element, or zero if it starts a row.

use std::ops::Range;

use super::encodings::{bits_for, hybrid};
use crate::output::tables::column::{Column, Form};

#[derive(Default)]
pub struct Levels {
    definitions: Vec<u16>,
    repetitions: Vec<u16>,
    has_lists: bool,
    /// The repetition level of the next entry.
    next_repetition: u16,
}

/// What lies above a column.
#[derive(Clone, Copy)]
struct Depth {
    definition: u16,
    lists: u16,
}

impl Levels {
    /// Appends the levels of the leaf at the end of `path` to a page, and gives the count of entries.
    pub fn write(&mut self, path: &[&Column], page: &mut Vec<u8>) -> usize {
        let lists = path.iter().filter(|column| column.form == Form::List).count();
        self.definitions.clear();
        self.repetitions.clear();
        self.has_lists = lists > 0;
        self.next_repetition = 0;
        self.visit(path, 0..path[0].len, Depth { definition: 0, lists: 0 });
        if self.has_lists {
            write_counted(&self.repetitions, lists, page);
        }
        write_counted(&self.definitions, path.len() + lists, page);
        self.definitions.len()
    }

    fn visit(&mut self, path: &[&Column], rows: Range<usize>, depth: Depth) {
        let mut start = rows.start;
        for nulls in path[0].nulls.within(rows.clone()) {
            self.visit_present(path, start..nulls.start, depth);
            self.add(nulls.len(), depth);
            start = nulls.end;
        }
        self.visit_present(path, start..rows.end, depth);
    }

    /// The same for rows of which none is null.
    fn visit_present(&mut self, path: &[&Column], rows: Range<usize>, depth: Depth) {
        let present = Depth { definition: depth.definition + 1, ..depth };
        match path[0].form {
            _ if rows.is_empty() => {}
            Form::Structure => self.visit(&path[1..], rows, present),
            Form::List => {
                let within = Depth { definition: depth.definition + 2, lists: depth.lists + 1 };
                for ends in path[0].ends[rows.start..=rows.end].windows(2) {
                    match ends[0] as usize..ends[1] as usize {
                        elements if elements.is_empty() => self.add(1, present),
                        elements => self.visit(&path[1..], elements, within),
                    }
                    self.next_repetition = depth.lists;
                }
            }
            _ => self.add(rows.len(), present),
        }
    }

    /// Adds entries, at least one, that follow one another at one depth.
    #[inline]
    fn add(&mut self, count: usize, depth: Depth) {
        self.definitions.resize(self.definitions.len() + count, depth.definition);
        if self.has_lists {
            self.repetitions.push(self.next_repetition);
            self.repetitions.resize(self.definitions.len(), depth.lists);
            self.next_repetition = depth.lists;
        }
    }
}

/// Levels of at most `highest`, after the count of their bytes.
fn write_counted(levels: &[u16], highest: usize, page: &mut Vec<u8>) {
    let start = page.len();
    page.extend([0; 4]);
    hybrid(levels, bits_for(highest as u64), page);
    let count = (page.len() - start - 4) as u32;
    page[start..start + 4].copy_from_slice(&count.to_le_bytes());
}
