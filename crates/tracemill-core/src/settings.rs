//! What users can set for one format, without any other code knowing of it.

use std::ffi::{OsStr, OsString};
use std::path::Path;

/// One option of a format. Formats that declare the same name share the option.
#[derive(Debug, Clone, Copy)]
pub struct Setting {
    /// As on the command line, without the dashes.
    pub name: &'static str,
    /// What stands for the value in the help.
    pub value_name: &'static str,
    pub help: &'static str,
    pub takes: Takes,
    /// Whether it matters to reading.
    pub is_for_reading: bool,
    /// The targets to whose writing it matters.
    pub targets: &'static [&'static str],
}

/// The values that a [`Setting`] can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    /// A file to read. It is an input, so no output may replace it.
    File,
    /// The same, for one that may be given several times.
    Files,
    /// Files or folders that must exist, any number of them.
    Paths,
    OneOf(&'static [&'static str]),
    Text,
}

impl Takes {
    pub fn is_path(self) -> bool {
        matches!(self, Self::File | Self::Files | Self::Paths)
    }

    pub fn is_repeatable(self) -> bool {
        matches!(self, Self::Files | Self::Paths)
    }
}

impl Setting {
    /// For the formats that can be written in several versions.
    pub const fn version(versions: &'static [&'static str], targets: &'static [&'static str]) -> Self {
        Self {
            name: "format-version",
            value_name: "N",
            help: "The version to write [default: the newest]",
            takes: Takes::OneOf(versions),
            is_for_reading: false,
            targets,
        }
    }

    /// For the formats that can be written in either byte order. See [`Settings::byte_order`].
    pub const fn byte_order(targets: &'static [&'static str]) -> Self {
        Self {
            name: "byte-order",
            value_name: "ORDER",
            help: "The byte order to write [default: le]",
            takes: Takes::OneOf(&["le", "be", "little", "big"]),
            is_for_reading: false,
            targets,
        }
    }
}

/// The values that were given. The registry has checked each against its [`Setting`].
#[derive(Debug, Clone, Default)]
pub struct Settings(Vec<(String, OsString)>);

impl Settings {
    /// A later value of a name replaces an earlier one.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.into(), value.into()));
    }

    /// Gives a name a further value. A setting that takes only one has the last.
    pub fn add(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.push((name.into(), value.into()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_os_str()))
    }

    pub fn path(&self, setting: &Setting) -> Option<&Path> {
        self.paths(setting).last()
    }

    /// In the order in which they were given.
    pub fn paths(&self, setting: &Setting) -> impl Iterator<Item = &Path> + use<'_> {
        let wanted = setting.name;
        self.iter().filter(move |(name, _)| *name == wanted).map(|(_, value)| Path::new(value))
    }

    pub fn text(&self, setting: &Setting) -> Option<&str> {
        self.path(setting)?.to_str()
    }

    pub fn byte_order(&self) -> crate::ByteOrder {
        match self.text(&Setting::byte_order(&[])) {
            Some("be" | "big") => crate::ByteOrder::Big,
            _ => crate::ByteOrder::Little,
        }
    }
}
