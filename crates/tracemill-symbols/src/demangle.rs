//! A C++ or Rust symbol as its source spells it.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// In a symbol that cannot be read whole, so many places are tried at which to cut it.
const MAX_CUTS: usize = 64;
/// A symbol refers back to its own parts, so a short one can stand for a name of any length.
const MAX_NAME_BYTES: usize = 1 << 16;

/// Takes no more than [`MAX_NAME_BYTES`].
struct BoundedName(String);

impl fmt::Write for BoundedName {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Any other symbol stays as it is.
pub fn demangle(symbol: &str) -> String {
    rust(symbol).or_else(|| cpp(symbol)).unwrap_or_else(|| symbol.into())
}

/// Rust's older symbols are valid C++ ones too, and end in a hash.
fn rust(symbol: &str) -> Option<String> {
    let name = rustc_demangle::try_demangle(symbol).ok()?;
    let without_hash = format!("{name:#}");
    (symbol.starts_with("_R") || without_hash != name.to_string()).then_some(without_hash)
}

fn cpp(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    whole(symbol).or_else(|| whole(&without_plain_constraints(symbol))).or_else(|| up_to_arguments(symbol))
}

fn whole(symbol: &str) -> Option<String> {
    let mut name = BoundedName(String::new());
    Symbol::new(symbol.as_bytes()).ok()?.structured_demangle(&mut name, &DemangleOptions::default()).ok()?;
    // The library leaves these of an empty pack of template arguments.
    let mut name = name.0.replace(", >", ">").replace(", &&)", ")");
    // Before brackets, it is a reference to an array or a function.
    let is_of_pack = |after: &str| !after.trim_start().starts_with(['[', '(']) || after.starts_with(" [clone");
    if let Some((before, after)) = name.rsplit_once("(&&)").filter(|(_, after)| is_of_pack(after)) {
        name = format!("{before}(){after}");
    }
    Some(name)
}

/// Leaves out `TnDa`, an `auto` parameter, and each `Tk` with a concept that has no scope but `std` and no arguments.
/// No other part can refer back to those, so the rest means the same.
fn without_plain_constraints(symbol: &str) -> String {
    fn after_concept(text: &str) -> Option<&str> {
        let text = text.strip_prefix("St").unwrap_or(text);
        let (length, name) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
        name.get(length.parse().ok()?..).filter(|rest| !rest.starts_with('I'))
    }
    let mut parts = symbol.split("Tk");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match after_concept(part) {
            Some(rest) => plain.push_str(rest),
            None => plain.extend(["Tk", part]),
        }
    }
    plain.replace("TnDa", "")
}

/// The library does not know C++20's other constraints. They are among the arguments, which begin with
/// `I`, and the name before those can still be read.
fn up_to_arguments(symbol: &str) -> Option<String> {
    let first_unknown = ["Tk", "Ty"].iter().filter_map(|mark| symbol.find(mark)).min().unwrap_or(symbol.len());
    let near = symbol[..first_unknown].rmatch_indices('I').take(MAX_CUTS);
    let mut cuts = symbol.rmatch_indices('I').take(MAX_CUTS).chain(near).map(|(place, _)| &symbol[..place]);
    let name = cuts.find_map(|start| whole(&format!("{start}E")).or_else(|| whole(start)))?;
    // The checksum tells instances apart, and is the same in every build.
    Some(format!("{}<…{:08x}>", name.trim_end_matches(" const"), crc32fast::hash(symbol.as_bytes())))
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn symbols_read_as_their_sources() {
        for (symbol, name) in [
            ("main", "main"),
            ("_ZN2db5parseEi", "db::parse(int)"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("_Z4halfIdQsr3stdE14floating_pointIT_EES0_S0_", "double half<double>(double)"),
            ("_ZSt10_ConstructI1PJEEvPT_DpOT0_", "void std::_Construct<P>(P*)"),
            ("_Z3arrOA3_i", "arr(int (&&) [3])"),
            ("_ZN1n5twiceITkSt8integrallEET_S1_", "long n::twice<long>(long)"),
            ("_ZN3BoxIiE3putITk3AnyiEEvT_", "void Box<int>::put<int>(int)"),
            ("_ZN1n2ntITnDaLi1EEEiv", "int n::nt<1>()"),
            ("_Zzz", "_Zzz"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn instances_whose_arguments_cannot_be_read_still_differ() {
        let [int, long] = ["_Z3putITkSt7same_asIiEiEvT_", "_Z3putITkSt7same_asIlElEvT_"].map(demangle);
        assert!(int.starts_with("put<…") && long.starts_with("put<…") && int != long, "{int} {long}");
    }

    #[test]
    fn a_name_that_doubles_at_each_step_is_bounded() {
        let steps: String = ('0'..='9').chain('A'..='Z').map(|last| format!("S_IS{last}_S{last}_E")).collect();
        assert!(demangle(&format!("_Z1f1AIiiE{steps}")).len() < 2 * super::MAX_NAME_BYTES);
    }
}
