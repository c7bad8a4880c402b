//! The formats' own options, which the command takes from the library's registry.

use std::ffi::OsString;

use clap::builder::{PossibleValuesParser, TypedValueParser, ValueParser};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueHint};
use tracemill::internal::{Setting, Takes, settings};

/// The values that were given: of the settings for reading, or else of those that are for writing alone.
pub struct Settings<const FOR_READING: bool>(Vec<(&'static str, OsString)>);

impl<const FOR_READING: bool> Settings<FOR_READING> {
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &OsString)> {
        self.0.iter().map(|(name, value)| (*name, value))
    }

    /// Those that matter to the writer of `target`.
    pub fn of_target(&self, target: &str) -> impl Iterator<Item = (&'static str, &OsString)> {
        let all = settings();
        self.iter().filter(move |(name, _)| {
            all.iter().any(|setting| setting.name == *name && setting.targets.contains(&target))
        })
    }

    /// For each name, the settings of all formats that have it.
    fn by_name() -> Vec<Vec<&'static Setting>> {
        let mut groups = Vec::<Vec<&Setting>>::new();
        for setting in settings().into_iter().filter(|setting| setting.is_for_reading == FOR_READING) {
            match groups.iter_mut().find(|group| group[0].name == setting.name) {
                Some(group) => group.push(setting),
                None => groups.push(vec![setting]),
            }
        }
        groups
    }
}

impl<const FOR_READING: bool> Args for Settings<FOR_READING> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::by_name().iter().map(|alike| argument(alike)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const FOR_READING: bool> FromArgMatches for Settings<FOR_READING> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |alike: Vec<&'static Setting>| {
            let name = alike[0].name;
            matches.get_many::<OsString>(name).into_iter().flatten().map(move |value| (name, value.clone()))
        };
        Ok(Self(Self::by_name().into_iter().flat_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn argument(alike: &[&'static Setting]) -> Arg {
    let first = alike[0];
    let action = if first.takes.is_repeatable() { ArgAction::Append } else { ArgAction::Set };
    let argument = Arg::new(first.name).long(first.name).value_name(first.value_name).action(action);
    let argument = match first.takes {
        Takes::OneOf(_) => {
            let mut all = Vec::new();
            for choice in alike.iter().flat_map(|setting| choices(setting)) {
                if !all.contains(choice) {
                    all.push(*choice);
                }
            }
            argument.value_parser(PossibleValuesParser::new(all).map(OsString::from))
        }
        Takes::File | Takes::Files | Takes::Paths => {
            argument.value_parser(ValueParser::os_string()).value_hint(ValueHint::AnyPath)
        }
        Takes::Text => argument.value_parser(ValueParser::os_string()),
    };
    if first.is_for_reading {
        return argument.help(first.help).help_heading("Reading");
    }
    let differ = alike.iter().any(|setting| setting.takes != first.takes);
    let users = alike.iter().map(|setting| match differ {
        true => format!("{} ({})", setting.targets.join(", "), choices(setting).join(" or ")),
        false => setting.targets.join(", "),
    });
    argument.help(format!("For {}. {}", users.collect::<Vec<_>>().join(" and "), first.help))
}

fn choices(setting: &Setting) -> &'static [&'static str] {
    if let Takes::OneOf(choices) = setting.takes { choices } else { &[] }
}
