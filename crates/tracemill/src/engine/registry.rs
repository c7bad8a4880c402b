//! The formats that are known, with their settings and their writers.

use std::ffi::OsStr;
use std::path::Path;

use tracemill_core::{Error, Format, Result, Setting, Settings, Takes};

/// Of two formats that claim an input, the earlier gets it.
#[derive(Clone)]
pub struct Registry(Vec<&'static dyn Format>);

impl Registry {
    pub fn new(formats: &[&'static dyn Format]) -> Self {
        Self(formats.to_vec())
    }

    pub fn add(&mut self, format: &'static dyn Format) {
        self.0.push(format);
    }

    pub fn formats(&self) -> &[&'static dyn Format] {
        &self.0
    }

    /// Every format's settings. A name comes once for each format that has it.
    pub fn settings(&self) -> impl Iterator<Item = &'static Setting> {
        self.0.iter().flat_map(|format| format.settings())
    }

    pub fn targets(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().flat_map(|format| format.targets()).copied()
    }

    pub fn writer_of(&self, target: &str) -> Option<&'static dyn Format> {
        self.0.iter().copied().find(|format| format.targets().contains(&target))
    }

    /// The index of the format that takes every input under these settings.
    pub fn claimant_of_all(&self, settings: &Settings) -> Option<usize> {
        self.0.iter().position(|format| format.claims_all(settings))
    }

    /// The index of the format of a file that starts with `head`.
    pub fn claimant_of_file(&self, head: &[u8]) -> Option<usize> {
        self.0.iter().position(|format| format.claims_file(head))
    }

    /// The files that settings name.
    pub fn files<'a>(&'a self, settings: &'a Settings) -> impl Iterator<Item = &'a Path> {
        self.settings().filter(|setting| setting.takes.is_path()).flat_map(|setting| settings.paths(setting))
    }

    /// Refuses what no format takes for reading.
    pub fn check_reading(&self, settings: &Settings) -> Result<()> {
        for (name, value) in settings.iter() {
            match self.settings().find(|setting| setting.name == name && setting.is_for_reading) {
                Some(setting) => check_value(setting, value)?,
                None => return Err(Error::usage(format_args!("no format has a setting `{name}` for reading"))),
            }
        }
        Ok(())
    }

    /// Refuses what the writer of `target` does not take.
    pub fn check_writing(&self, target: &str, settings: &Settings) -> Result<()> {
        for (name, value) in settings.iter() {
            let named = || self.settings().filter(|setting| setting.name == name);
            if let Some(setting) = named().find(|setting| setting.targets.contains(&target)) {
                check_value(setting, value)?;
                continue;
            }
            let targets: Vec<_> = named().flat_map(|setting| setting.targets).copied().collect();
            return Err(match targets[..] {
                [] => Error::usage(format_args!("no format has a setting `{name}` for writing")),
                _ => Error::usage(format_args!("`{name}` can be chosen only for {}", targets.join(" and "))),
            });
        }
        Ok(())
    }
}

fn check_value(setting: &Setting, value: &OsStr) -> Result<()> {
    match setting.takes {
        Takes::OneOf(choices) if !choices.iter().any(|choice| *choice == value) => {
            let cause = format!("`{}` is no value of `{}` here", value.display(), setting.name);
            Err(Error::usage(cause).advise(format_args!("It takes {}.", choices.join(", "))))
        }
        Takes::Paths => Path::new(value).metadata().map(drop).map_err(|error| Error::file(Path::new(value), error)),
        _ => Ok(()),
    }
}
