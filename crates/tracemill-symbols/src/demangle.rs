//! A C++ or Rust symbol as its source spells it.

use cpp_demangle::Symbol;

/// In a symbol that cannot be read whole, so many places are tried at which to cut it.
const MAX_CUTS: usize = 64;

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
    whole(symbol).or_else(|| up_to_arguments(symbol))
}

fn whole(symbol: &str) -> Option<String> {
    let name = Symbol::new(symbol.as_bytes()).ok()?.demangle().ok()?;
    // The library leaves these of an empty pack of template arguments.
    Some(name.replace(", >", ">").replace(", &&)", ")").replace("(&&)", "()"))
}

/// The library does not know C++20's constrained template parameters. They are among the arguments, which begin with
/// `I`, and the name before those can still be read.
fn up_to_arguments(symbol: &str) -> Option<String> {
    let first_unknown = ["Tk", "Ty"].iter().filter_map(|mark| symbol.find(mark)).min().unwrap_or(symbol.len());
    let near = symbol[..first_unknown].rmatch_indices('I').take(MAX_CUTS);
    let mut cuts = symbol.rmatch_indices('I').take(MAX_CUTS).chain(near).map(|(place, _)| &symbol[..place]);
    let name = cuts.find_map(|start| whole(&format!("{start}E")).or_else(|| whole(start)))?;
    Some(name.trim_end_matches(" const").to_owned() + "<…>")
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
            ("_Z5twiceITkSt8integraliET_S0_", "twice<…>"),
            ("_ZN3BoxIiE3putITkSt8integraliEEvT_", "Box<int>::put<…>"),
            ("_Zzz", "_Zzz"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}
