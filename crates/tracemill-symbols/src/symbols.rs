//! The symbols of one object, and which of them have the same name, as static functions can.

use std::sync::{Mutex, OnceLock};

use foldhash::HashMap;
use tracemill_core::held;

use crate::demangle::demangle;

#[derive(Default)]
pub struct Symbols {
    /// Empty for a function with no symbol.
    mangled: Vec<String>,
    /// The indexes, rising, by the [`outline`] of their symbols.
    alike: OnceLock<HashMap<String, Vec<usize>>>,
    /// Of those that have been compared with others: the place of each among its namesakes, if it has any.
    places: Mutex<HashMap<usize, Option<usize>>>,
}

impl Symbols {
    pub fn new(mangled: Vec<String>) -> Self {
        Self { mangled, ..Self::default() }
    }

    pub fn mangled(&self, index: usize) -> Option<&str> {
        self.mangled.get(index).map(String::as_str).filter(|symbol| !symbol.is_empty())
    }

    /// Whether any of them has the name that this symbol has.
    pub fn has_namesake_of(&self, symbol: &str) -> bool {
        self.alike(symbol).iter().any(|&index| self.name(index) == Some(demangle(symbol)))
    }

    pub fn name(&self, index: usize) -> Option<String> {
        self.mangled(index).map(demangle)
    }

    /// The name, with ` #1`, ` #2` and so on if others have the same.
    pub fn distinct_name(&self, index: usize) -> Option<String> {
        let name = self.name(index)?;
        Some(match self.place_among_namesakes(index) {
            Some(place) => format!("{name} #{place}"),
            None => name,
        })
    }

    fn alike(&self, symbol: &str) -> &[usize] {
        let alike = self.alike.get_or_init(|| {
            let mut alike = HashMap::<_, Vec<_>>::default();
            for (index, symbol) in self.mangled.iter().enumerate().filter(|(_, symbol)| !symbol.is_empty()) {
                alike.entry(outline(symbol)).or_default().push(index);
            }
            alike
        });
        alike.get(&outline(symbol)).map_or(&[], Vec::as_slice)
    }

    fn place_among_namesakes(&self, index: usize) -> Option<usize> {
        let candidates = self.alike(self.mangled(index)?);
        if candidates.len() == 1 {
            return None;
        }
        let mut places = held(self.places.lock());
        if !places.contains_key(&index) {
            let mut namesakes = HashMap::<_, Vec<_>>::default();
            for &other in candidates {
                namesakes.entry(self.name(other)).or_default().push(other);
            }
            for indexes in namesakes.into_values() {
                let are_several = indexes.len() > 1;
                places.extend(indexes.into_iter().zip(1..).map(|(index, place)| (index, are_several.then_some(place))));
            }
        }
        places.get(&index).copied().flatten()
    }
}

/// What is the same in all symbols that may demangle to one name. Demangling every one would take seconds.
fn outline(symbol: &str) -> String {
    // Rust's older symbols end in a hash, and its newer ones have such in many places.
    let symbol = symbol.rsplit_once("17h").filter(|(_, hash)| hash.len() == 17).map_or(symbol, |(name, _)| name);
    // No name shows C++20's constraints, and some lack the template arguments around them.
    if symbol.starts_with("_R") || ["Tk", "Q", "UlTy"].iter().any(|mark| symbol.contains(mark)) {
        return demangle(symbol);
    }
    // `L` marks a static function, and a digit after `C` or `D` tells which constructor or destructor it is.
    let mut outline = String::new();
    for letter in symbol.chars().filter(|&letter| letter != 'L') {
        if !(letter.is_ascii_digit() && outline.ends_with(['C', 'D'])) {
            outline.push(letter);
        }
    }
    outline
}

#[cfg(test)]
mod tests {
    use super::Symbols;

    #[test]
    fn functions_of_one_name_are_numbered() {
        let mangled =
            ["_ZL6helperv", "main", "_Z6helperv", "_Z5twiceITkSt8integraliET_S0_", "_Z5twiceITkSt8integrallET_S0_"];
        let symbols = Symbols::new(mangled.map(String::from).into());
        let names: Vec<_> = (0..5).filter_map(|index| symbols.distinct_name(index)).collect();
        assert_eq!(names, ["helper() #1", "main", "helper() #2", "int twice<int>(int)", "long twice<long>(long)"]);
        assert!(symbols.has_namesake_of("_ZL6helperv") && !symbols.has_namesake_of("_Z6helperi"));
    }
}
