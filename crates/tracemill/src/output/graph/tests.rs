use crate::analysis::scenario;
use crate::{Graph, Selection, SortBy, SpanOptions, Trace};

/// Each word is a step of 10 ns, in which a span of that name begins, or with `/` before it ends.
fn graph(steps: &str, selection: Selection) -> Graph {
    let line = |(step, time): (&str, u64)| match step.strip_prefix('/') {
        Some(name) => format!("{time} 0 {name}_end vtid=1\n"),
        None => format!("{time} 0 {step}_begin vtid=1\n"),
    };
    let folder = scenario::write(&steps.split(' ').zip((0..).step_by(10)).map(line).collect::<String>());
    Trace::open(folder.path()).unwrap().select(&selection).unwrap().graph(&SpanOptions::new()).unwrap()
}

fn edges(graph: &Graph) -> Vec<(&str, &str, u64, u64)> {
    graph.edges.iter().map(|edge| (&*edge.caller, &*edge.calls.name, edge.calls.count, edge.calls.sum)).collect()
}

const STEPS: &str = "main parse lex /lex lex /lex /parse run run /run lex /lex /run /main";

#[test]
fn an_edge_has_the_spans_directly_within_its_callers() {
    let whole = graph(STEPS, Selection::new());
    let want = [
        ("main", "parse", 1, 50),
        ("main", "run", 1, 50),
        ("parse", "lex", 2, 20),
        ("run", "lex", 1, 10),
        ("run", "run", 1, 10),
    ];
    assert_eq!(edges(&whole), want);
    let nodes: Vec<_> = whole.nodes.iter().map(|node| (&*node.name, node.count, node.sum, node.self_time)).collect();
    assert_eq!(nodes, [("main", 1, 130, 30), ("run", 2, 60, 40), ("parse", 1, 50, 30), ("lex", 3, 30, 30)]);
}

#[test]
fn a_selected_span_keeps_its_caller() {
    let picked = graph(STEPS, Selection::new().event("lex_begin"));
    assert_eq!(edges(&picked), [("parse", "lex", 2, 20), ("run", "lex", 1, 10)]);
    assert_eq!(picked.nodes.iter().map(|node| node.count).collect::<Vec<_>>(), [3, 0, 0]);
}

#[test]
fn the_table_around_a_function_has_its_callers_and_callees() {
    let want = "\
count    sum   self  median    max  function
    1  50 ns  30 ns   50 ns  50 ns    from main
    1  50 ns  30 ns   50 ns  50 ns  parse
    2  20 ns  20 ns   10 ns  10 ns    to lex
";
    assert_eq!(graph(STEPS, Selection::new()).around("pars?").unwrap().to_string(), want);
    assert!(graph(STEPS, Selection::new()).around("prase").unwrap_err().to_string().contains("`parse`"));
}

#[test]
fn a_comparison_has_the_edges_of_both_runs() {
    let compared =
        graph("main run /run /main", Selection::new()).compare(graph("main old /old /main", Selection::new()));
    assert_eq!(edges(&compared), [("main", "run", 1, 10), ("main", "old", 0, 0)]);
    assert!(
        compared.dot(SortBy::Sum).to_string().contains("label=\"0 calls (was 1)\\n0 ns\", penwidth=6.0, style=dashed")
    );
}

#[test]
fn a_name_stays_text_in_dot() {
    let mut odd = graph("main /main", Selection::new());
    odd.nodes[0].name = "a\"]; \\N &lt;\n".into();
    assert!(odd.dot(SortBy::Sum).to_string().contains(r#"label="a\"]; \\N &amp;lt;\\x0a\n"#));
}
