use crate::analysis::scenario;
use crate::{StackOptions, Stacks, Trace};

const CALLS: &str = "0 0 main_begin vtid=1\n10 0 parse_begin vtid=1\n20 0 lex_begin vtid=1\n25 0 lex_end vtid=1
    30 0 parse_end vtid=1\n40 0 lex_begin vtid=1\n42 0 lex_end vtid=1\n50 0 lex_begin vtid=1\n53 0 lex_end vtid=1
    60 0 main_end vtid=1\n70 0 lex_begin vtid=2\n77 0 lex_end vtid=2";

fn stacks(script: &str, options: StackOptions) -> Stacks {
    Trace::open(scenario::write(script).path()).and_then(|trace| trace.stacks_with(&options)).unwrap()
}

fn folded(stacks: &Stacks) -> String {
    let mut text = Vec::new();
    stacks.write_folded(&mut text).unwrap();
    String::from_utf8(text).unwrap().trim_end().replace('\n', " | ")
}

#[test]
fn stacks_may_be_by_count_by_thread_and_inverted() {
    let by_count = stacks(CALLS, StackOptions { by_count: true, ..Default::default() });
    assert_eq!(folded(&by_count), "lex 1 | main 1 | main;lex 2 | main;parse 1 | main;parse;lex 1");
    let inverted = stacks(CALLS, StackOptions::default()).inverted().unwrap();
    assert_eq!(folded(&inverted), "lex 7 | lex;main 5 | lex;parse;main 5 | main 35 | parse;main 15");
    let by_thread = stacks(CALLS, StackOptions { by_thread: true, ..Default::default() }).inverted().unwrap();
    let want =
        "thread 1;lex;main 5 | thread 1;lex;parse;main 5 | thread 1;main 35 | thread 1;parse;main 15 | thread 2;lex 7";
    assert_eq!(folded(&by_thread), want);
}

#[test]
fn a_comparison_has_the_stacks_of_both_runs() {
    let old = stacks(
        "0 0 main_begin vtid=1\n1 0 boot_begin vtid=1\n3 0 boot_end vtid=1\n9 0 main_end vtid=1",
        Default::default(),
    );
    let compared = stacks(CALLS, Default::default()).compare(old).unwrap();
    assert_eq!(
        folded(&compared),
        "lex 0 7 | main 7 35 | main;boot 2 0 | main;lex 0 5 | main;parse 0 15 | main;parse;lex 0 5"
    );
}

#[test]
fn sampled_chains_are_folded_by_their_periods() {
    let (kernel, user) = (-128_i64 as u64, -512_i64 as u64);
    let sample = |time: u32, event: &str, chain: String| {
        format!("{time} 0 {event} | perf_tid=5 perf_pid=5 perf_period={time} perf_callchain=[{chain}]\n")
    };
    let script = "@perf domain=kernel\n0 0 perf_mmap2 | pid=5 tid=5 start=0x1000 filename=/no/such/app\n".to_owned()
        + &sample(100, "cpu-clock", format!("{kernel},{},{user},4100", 0xffff_ffff_8100_0000_u64))
        + &sample(200, "cpu-clock", format!("{user},4200,64"))
        + &sample(300, "cpu-clock", format!("{user},4300,64"));
    let found = stacks(&script, StackOptions::default());
    assert_eq!(folded(&found), "[app];[kernel] 100 | [unknown];[app] 500");
    assert!(found.outcome.notes.iter().any(|note| note.reason.ends_with("it is not at /no/such/app")));

    let two_events = script + &sample(400, "faults", format!("{user},4100"));
    assert!(
        folded(&stacks(&two_events, StackOptions::default()))
            .ends_with("[cpu-clock];[unknown];[app] 500 | [faults];[app] 400")
    );
}
