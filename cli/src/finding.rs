//! The result of one check of `doctor` or `selftest`.

use std::fmt;

/// How a check came out, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    Ok,
    /// It could not be made, or its outcome does not matter.
    Skipped,
    /// Enclaves run, but something is amiss.
    Warning,
    Failed,
}

/// What a check saw, and what the user can do about that.
#[derive(Clone, Debug)]
pub struct Finding {
    pub grade: Grade,
    seen: String,
    advice: Option<String>,
}

impl Finding {
    pub fn ok(seen: impl Into<String>) -> Self {
        Self::new(Grade::Ok, seen.into(), None)
    }

    pub fn skipped(why: impl Into<String>) -> Self {
        Self::new(Grade::Skipped, why.into(), None)
    }

    pub fn warning(seen: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::new(Grade::Warning, seen.into(), Some(advice.into()))
    }

    pub fn failed(seen: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::new(Grade::Failed, seen.into(), Some(advice.into()))
    }

    fn new(grade: Grade, seen: String, advice: Option<String>) -> Self {
        Self {
            grade,
            seen,
            advice,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.grade == Grade::Failed
    }

    /// All of it on one line.
    pub fn sentence(&self) -> String {
        match &self.advice {
            Some(advice) => format!("{}. {advice}", self.seen),
            None => self.seen.clone(),
        }
    }
}

/// The start of a check's row, which the [`Finding`] completes.
pub fn label(name: &str) -> String {
    format!("  {name:14}")
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut grade = match self.grade {
            Grade::Ok => "ok",
            Grade::Skipped => "skip",
            Grade::Warning => "warn",
            Grade::Failed => "FAIL",
        }
        .to_owned();
        for line in self.seen.lines().chain(self.advice.as_deref()) {
            writeln!(f, "{grade:6}{line}")?;
            grade = format!("{}      ", label(""));
        }
        Ok(())
    }
}
