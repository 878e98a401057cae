//! Enums that users spell out.

/// Each choice has a name, and may have other spellings, such as those of R and brms.
macro_rules! named {
    ($kind:ident, $what:literal, $advice:expr, $($variant:ident $name:literal $(| $alias:literal)*),*) => {
        impl $kind {
            /// Every choice's name.
            pub const NAMES: &[&str] = &[$($name),*];
        }

        impl std::fmt::Display for $kind {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.write_str(match self { $(Self::$variant => $name),* })
            }
        }

        impl TryFrom<String> for $kind {
            type Error = ububu_core::Error;

            fn try_from(name: String) -> ububu_core::Result<Self> {
                name.parse()
            }
        }

        impl std::str::FromStr for $kind {
            type Err = ububu_core::Error;

            fn from_str(name: &str) -> ububu_core::Result<Self> {
                match name {
                    $($name $(| $alias)* => Ok(Self::$variant),)*
                    _ => {
                        use ububu_formula::message::{input, quoted, suggestion};
                        let (choices, name) = (suggestion(name, Self::NAMES), quoted(name));
                        Err(input!("there is no {} {name}; {choices}{}", $what, $advice))
                    }
                }
            }
        }
    };
}
pub(super) use named;
