//! Validation of settings: numeric ranges, counts and named choices.

use crate::{Error, Result};

/// The range that a numeric setting must lie in.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Bounds {
    Finite,
    NonNegative,
    /// Large enough to be a normal `f32`, since some GPUs flush smaller ones to zero.
    Positive,
    /// From 0 up to but not including 1.
    ZeroToBelowOne,
    /// Between 0 and 1, but neither.
    BetweenZeroAndOne,
    /// From 0 to 1.
    ZeroToOne,
}

impl Bounds {
    /// Checks `value` as the `f32` that kernels will see.
    pub fn check(self, name: &'static str, value: f64) -> Result<()> {
        let rounded = value as f32;
        let (is_in_range, range) = match self {
            Self::Finite => (true, "finite as an f32"),
            Self::NonNegative => (value >= 0.0, "at least 0 and finite as an f32"),
            Self::Positive => {
                (rounded >= f32::MIN_POSITIVE, "positive (at least 1.2e-38) and finite as an f32")
            }
            Self::ZeroToBelowOne => (value >= 0.0 && rounded < 1.0, "at least 0 and below 1"),
            Self::BetweenZeroAndOne => (
                (f32::MIN_POSITIVE..1.0).contains(&rounded),
                "above 0 (at least 1.2e-38) and below 1",
            ),
            Self::ZeroToOne => ((0.0..=1.0).contains(&value), "from 0 to 1"),
        };
        if is_in_range && rounded.is_finite() {
            return Ok(());
        }
        Err(Error::setting(name, format!("it is {value:?}, and must be {range}")))
    }
}

/// Checks a count that cannot be zero.
pub(crate) fn check_at_least_one(name: &'static str, count: u64) -> Result<()> {
    if count == 0 { Err(Error::setting(name, "it must be at least 1")) } else { Ok(()) }
}

/// Parses `given` as the one of `choices` that prints that way, ignoring letter case.
pub(crate) fn parse_choice<T: Copy + ToString>(
    name: &'static str,
    given: &str,
    choices: &[T],
) -> Result<T> {
    let names: Vec<_> = choices.iter().map(T::to_string).collect();
    let found = names.iter().position(|known| known.eq_ignore_ascii_case(given.trim()));
    let unknown = || Error::setting(name, format!("{given:?} is not one of {}", names.join(", ")));
    found.map(|index| choices[index]).ok_or_else(unknown)
}

/// Gives an enum `ALL`, and prints and parses each case as its name. An error calls the enum `$setting`.
macro_rules! named_choices {
    ($type:ident as $setting:literal { $($case:ident => $name:literal),* $(,)? }) => {
        impl $type {
            pub(crate) const ALL: [Self; [$($name),*].len()] = [$(Self::$case),*];
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$case => $name),* })
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Error;

            fn from_str(name: &str) -> $crate::Result<Self> {
                $crate::bounds::parse_choice($setting, name, &Self::ALL)
            }
        }
    };
}
