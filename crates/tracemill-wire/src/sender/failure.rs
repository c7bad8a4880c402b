//! An error of a link that comes with advice.

/// The content of a link's error, if there is something to do about it.
#[derive(Debug)]
pub struct Failure {
    pub cause: String,
    pub advice: &'static str,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Failure {}
