//! A callback's C++ symbol, as short as a table needs it.

/// The symbol without template arguments and parameters. A bound method has lost its name, and keeps its class.
pub fn short_symbol(symbol: &str) -> String {
    if let Some(bound) = symbol.strip_prefix("std::_Bind<")
        && let Some((before, _)) = bound.split_once("::*")
        && let Some((_, class)) = before.split_once(" (")
    {
        return format!("{}::(method)", without_brackets(class));
    }
    let short = without_brackets(symbol);
    let short = short.replace(" const::", "::");
    Some(short.trim_end_matches(" const").trim()).filter(|short| !short.is_empty()).unwrap_or(symbol).into()
}

fn without_brackets(symbol: &str) -> String {
    let mut depth = 0_usize;
    let mut short = String::new();
    for letter in symbol.replace("(anonymous namespace)::", "").chars() {
        match letter {
            '<' | '(' => depth += 1,
            '>' | ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => short.push(letter),
            _ => {}
        }
    }
    short
}

#[cfg(test)]
mod tests {
    use super::short_symbol;

    #[test]
    fn arguments_and_parameters_go() {
        for (symbol, short) in [
            (
                "Sink::Sink(std::vector<char, A<char> > const&)::{lambda(std::unique_ptr<M>)#1}",
                "Sink::Sink::{lambda#1}",
            ),
            ("std::_Bind<void (a::Cam<int>::*(a::Cam<int>*, std::_Placeholder<1>))(M) const>", "a::Cam::(method)"),
            ("(anonymous namespace)::on_scan(std::shared_ptr<Scan const>)", "on_scan"),
            ("Node::start() const::{lambda()#2}", "Node::start::{lambda#2}"),
            ("callback 0x7f00", "callback 0x7f00"),
            ("(((", "((("),
        ] {
            assert_eq!(short_symbol(symbol), short);
        }
    }
}
