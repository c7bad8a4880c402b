//! Each test breaks one of the rules.
