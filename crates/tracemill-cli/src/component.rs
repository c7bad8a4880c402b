//! babeltrace2's sinks that tracemill has a counterpart of, and their `--component` and `--params`.

use std::path::PathBuf;

use clap::ValueEnum;
use tracemill::{Error, PrintOptions, Result, TimeStyle};

const CLASSES: [(&str, Sink); 3] =
    [("sink.text.pretty", Sink::Text), ("sink.utils.counter", Sink::Counter), ("sink.utils.dummy", Sink::Dummy)];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Color {
    Never,
    Auto,
    Always,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Sink {
    Text,
    Dummy,
    Ctf,
    CtfMetadata,
    #[value(skip)]
    Counter,
}

pub struct Component {
    class: &'static str,
    pub sink: Sink,
    /// Those that nothing has taken yet, in order.
    parameters: Vec<Parameter>,
}

struct Parameter {
    key: String,
    value: String,
}

impl Component {
    /// `given` is a class, perhaps after a name and a colon. Each list is `KEY=VALUE,…`.
    pub fn new(given: &str, lists: &[String]) -> Result<Self> {
        let name = given.rsplit(':').next().unwrap_or(given);
        let Some(&(class, sink)) = CLASSES.iter().find(|(class, _)| *class == name) else {
            let error = Error::usage(format_args!("babeltrace2's `--component` {name} is not supported"));
            let known = CLASSES.map(|(class, _)| class).join(", ");
            return Err(error.advise(format_args!("tracemill has no plugins or component graphs. It takes {known}.")));
        };
        let parameters = lists.iter().flat_map(|list| items(list)).map(|item| {
            let (key, value) = item
                .split_once('=')
                .ok_or_else(|| Error::usage(format_args!("--params takes KEY=VALUE, and `{item}` has no value")))?;
            Ok(Parameter { key: key.trim().into(), value: value.trim().into() })
        });
        Ok(Self { class, sink, parameters: parameters.collect::<Result<_>>()? })
    }

    /// Takes `hide-zero` and `step`. There are no counts on the way, so the step is of no use.
    pub fn hides_zero(&mut self) -> Result<bool> {
        self.take("step");
        Ok(self.flag("hide-zero")?.unwrap_or(false))
    }

    pub fn path(&mut self) -> Option<PathBuf> {
        self.take("path").map(PathBuf::from)
    }

    pub fn color(&mut self) -> Result<Option<Color>> {
        self.choice("color", &[("never", Color::Never), ("auto", Color::Auto), ("always", Color::Always)])
    }

    /// Takes the other parameters of `sink.text.pretty`.
    pub fn apply(&mut self, options: &mut PrintOptions) -> Result<()> {
        let styles = [
            ("clock-date", TimeStyle::Date),
            ("clock-seconds", TimeStyle::Seconds),
            ("clock-cycles", TimeStyle::Cycles),
        ];
        for (key, style) in styles {
            if self.flag(key)? == Some(true) {
                options.time = style;
            }
        }
        options.utc = self.flag("clock-gmt")?.unwrap_or(options.utc);
        options.delta = self.flag("no-delta")?.map_or(options.delta, |no_delta| !no_delta);
        self.flag("verbose")?;
        let names = [
            ("payload", &mut options.payload_names),
            ("context", &mut options.context_names),
            ("scope", &mut options.scope_names),
            ("header", &mut options.header_names),
        ];
        self.show("name", names)?;
        let fields = [
            ("trace", &mut options.trace_name),
            ("trace:hostname", &mut options.hostname),
            ("trace:domain", &mut options.domain),
            ("trace:procname", &mut options.procname),
            ("trace:vpid", &mut options.vpid),
            ("loglevel", &mut options.log_level),
            ("emf", &mut options.model_uri),
            ("callsite", &mut false),
        ];
        self.show("field", fields)
    }

    /// Refuses a parameter that nothing took.
    pub fn finish(self) -> Result<()> {
        let Some(Parameter { key, .. }) = self.parameters.first() else { return Ok(()) };
        Err(Error::usage(format_args!("the parameter `{key}` of {} is not supported", self.class)))
    }

    /// Sets flags by `FAMILY-default`, and then each by its own parameter.
    fn show<const N: usize>(&mut self, family: &str, flags: [(&str, &mut bool); N]) -> Result<()> {
        let default = self.choice(&format!("{family}-default"), &[("show", true), ("hide", false)])?;
        for (name, flag) in flags {
            *flag = self.flag(&format!("{family}-{name}"))?.or(default).unwrap_or(*flag);
        }
        Ok(())
    }

    fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.choice(key, &[("yes", true), ("no", false), ("true", true), ("false", false)])
    }

    fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.take(key) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&value));
        chosen.map(|&(_, choice)| Some(choice)).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            let error = Error::usage(format_args!("the parameter `{key}` cannot be `{value}`"));
            error.advise(format_args!("It takes {}.", words.join(", ")))
        })
    }

    /// The last value of a key.
    fn take(&mut self, key: &str) -> Option<String> {
        self.parameters.extract_if(.., |parameter| parameter.key == key).last().map(|parameter| parameter.value)
    }
}

impl Color {
    /// As in babeltrace2, `--color=always` alone puts no colours into a pipe.
    pub fn is_shown(self, terminal: bool, to_stdout: bool) -> bool {
        let variable = |name| std::env::var(name).unwrap_or_default().to_lowercase();
        let forced =
            variable("BABELTRACE_TERM_COLOR") == "always" || !matches!(&variable("CLICOLOR_FORCE")[..], "" | "0");
        let unwanted = variable("BABELTRACE_TERM_COLOR") == "never"
            || !variable("NO_COLOR").is_empty()
            || variable("TERM") == "dumb";
        match self {
            Color::Never => false,
            Color::Auto => (forced && to_stdout) || (terminal && !unwanted),
            Color::Always => forced || terminal,
        }
    }
}

/// Cuts a list at the commas outside quotes, and drops the quotes.
fn items(list: &str) -> Vec<String> {
    let mut items = Vec::new();
    let mut item = String::new();
    let mut is_quoted = false;
    let mut characters = list.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => item.extend(characters.next()),
            ',' if !is_quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(character),
        }
    }
    items.push(item);
    items.retain(|item| !item.trim().is_empty());
    items
}
