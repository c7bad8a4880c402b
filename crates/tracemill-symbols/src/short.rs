//! A C++ function's name, as short as a table needs it.

const OPERATOR: &str = "operator";
/// The longer come first.
const BRACKETED_OPERATORS: [&str; 12] = ["<=>", "<<=", ">>=", "->*", "()", "<<", ">>", "<=", ">=", "->", "<", ">"];
const QUALIFIERS: [&str; 4] = [" const", " volatile", " &&", " &"];

/// The name without its result, template arguments, parameters and qualifiers. A bound method has lost its name, and
/// keeps its class. What has no parameters is no C++ function, and stays as it is.
pub fn short_name(name: &str) -> String {
    if let Some(bound) = name.strip_prefix("std::_Bind<")
        && let Some((before, _)) = bound.split_once("::*")
        && let Some((_, class)) = before.split_once(" (")
    {
        return format!("{}::(method)", bare(class));
    }
    if name.starts_with('<') || !name.contains(['(', '…']) {
        return name.into();
    }
    Some(bare(name)).filter(|short| !short.is_empty()).unwrap_or_else(|| name.into())
}

fn bare(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let mut rest = &name[..];
    let mut short = String::new();
    let mut depth = 0_usize;
    // A conversion's or `new`'s name has spaces.
    let mut is_operator = false;
    while let Some(letter) = rest.chars().next() {
        let mut length = letter.len_utf8();
        let follows_word = short.ends_with(|last: char| last.is_alphanumeric() || last == '_');
        if let Some(after) = rest.strip_prefix(OPERATOR).filter(|_| depth > 0 || !follows_word) {
            let sign = BRACKETED_OPERATORS.iter().find(|sign| after.starts_with(**sign));
            length = OPERATOR.len() + sign.map_or(0, |sign| sign.len());
            if depth == 0 {
                short += &rest[..length];
                is_operator = true;
            }
        } else if let Some(qualifier) = QUALIFIERS.iter().find(|word| depth == 0 && is_first_word(rest, word)) {
            length = qualifier.len();
        } else {
            match letter {
                '<' | '(' => depth += 1,
                '>' | ')' if depth > 0 => depth -= 1,
                _ if depth > 0 => {}
                ' ' if rest.starts_with(" <") => {}
                // These mark a clone or a namesake.
                ' ' if rest.starts_with(" [") || rest.starts_with(" #") => return short + rest,
                ' ' if !is_operator => short.clear(),
                _ => short.push(letter),
            }
        }
        rest = &rest[length..];
    }
    short
}

fn is_first_word(text: &str, word: &str) -> bool {
    text.strip_prefix(word).is_some_and(|rest| !rest.starts_with(|next: char| next.is_alphanumeric() || next == '_'))
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn results_arguments_and_parameters_go() {
        for (name, short) in [
            (
                "Sink::Sink(std::vector<char, A<char> > const&)::{lambda(std::unique_ptr<M>)#1}",
                "Sink::Sink::{lambda#1}",
            ),
            ("std::_Bind<void (a::Cam<int>::*(a::Cam<int>*, std::_Placeholder<1>))(M) const>", "a::Cam::(method)"),
            ("(anonymous namespace)::on_scan(std::shared_ptr<Scan const>)", "on_scan"),
            ("Node::start() const::{lambda()#2}", "Node::start::{lambda#2}"),
            ("unsigned long const& db::Column<int, 300>::top<char>(int) const &", "db::Column::top"),
            ("decltype(auto) constant<int>(int)", "constant"),
            ("bool std::operator< <char>(A<char> const&, B)", "std::operator<"),
            ("Log& Log::operator<<(int)", "Log::operator<<"),
            ("Less<&operator> >::operator()(int, int) const", "Less::operator()"),
            ("Flag::operator unsigned int() const", "Flag::operator unsigned int"),
            ("helper() #2", "helper #2"),
            ("run(int) [clone .cold]", "run [clone .cold]"),
            ("twice<…>", "twice"),
            ("<Vec<T> as Fn(u8)>::call", "<Vec<T> as Fn(u8)>::call"),
            ("callback 0x7f00", "callback 0x7f00"),
            ("(((", "((("),
        ] {
            assert_eq!(short_name(name), short);
        }
    }
}
